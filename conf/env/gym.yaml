# @package _global_
defaults:
  # A trained walker goes far past anything that random actions show.
  - override /normalizer: running

env:
  _target_: fastwam.envs.GymEnv
  id: Pendulum-v1  # or a list of envs whose spaces agree, as tasks
  kwargs: {}  # for gymnasium.make, as in +env.kwargs.g=9.81
  wrappers: []  # innermost first
  eval_wrappers: ${env.wrappers}
