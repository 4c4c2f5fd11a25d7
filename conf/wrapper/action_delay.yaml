action_delay:
  _target_: fastwam.envs.ActionDelay
  steps: 1  # or [least, greatest], of which each episode draws one
