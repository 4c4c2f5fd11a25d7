action_smoothness:
  _target_: fastwam.envs.ActionSmoothness
