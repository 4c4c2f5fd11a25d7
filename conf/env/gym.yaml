# @package _global_
defaults:
  # A trained walker goes far past anything that random actions show.
  - override /normalizer: running

env:
  _target_: fastwam.envs.GymEnv
  id: Pendulum-v1  # or a list of envs whose spaces agree, as tasks
  kwargs: {}  # for gymnasium.make, as in +env.kwargs.g=9.81
  real: null  # true for hardware; false for a simulator of your own, which then resumes exactly
  success: null  # the key of info with the flag, or false for none; null finds the usual ones
  wrappers: []  # innermost first
  eval_wrappers: ${env.wrappers}
