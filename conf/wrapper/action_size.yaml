action_size:
  _target_: fastwam.envs.ActionSize
