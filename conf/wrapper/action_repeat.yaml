action_repeat:
  _target_: fastwam.envs.ActionRepeat
  repeat: 2
