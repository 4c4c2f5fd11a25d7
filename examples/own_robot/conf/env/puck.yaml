# @package _global_
env:
  _target_: puck.PuckEnv
  spread: 0.25  # of the start and the goal, in metres
  real: false  # a simulator, so a run may resume by replaying its episode
  wrappers: [time_limit]  # innermost first
  eval_wrappers: [time_limit, speed]

wrapper:
  time_limit:
    max_path_length: 40
  speed:
    _target_: puck.Speed

normalizer:
  exception_mode:  # a mode for single keys; the others are z-scored
    position: "-0.3/0.3"
    goal: "-0.3/0.3"

steps: 10_000
eval:
  every: 1_000
