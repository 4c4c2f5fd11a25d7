arm_state:
  _target_: fastwam.envs.ArmState
  dims: 0  # the state values to keep beside the frames, from the first
