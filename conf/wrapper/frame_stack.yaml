frame_stack:
  _target_: fastwam.envs.FrameStack
  k: 3
