# @package _global_
# The benchmark's own protocol: 500 steps, no repeat, 50 fixed goals.
defaults:
  - metaworld
  - _self_

env:
  goal_seed: 42
  wrappers: [time_limit]

eval:
  every: 5_000

wrapper:
  time_limit:
    max_path_length: 500
