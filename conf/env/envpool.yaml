# @package _global_
# EnvPool steps all of n_envs in C++. Needs the extra of the same name.
defaults:
  - override /normalizer: running

env:
  _target_: fastwam.envs.EnvPoolEnv
  id: HalfCheetah-v5
  kwargs: {}  # for envpool.make, as in +env.kwargs.max_episode_steps=500
  success: null  # the key of info with the flag, or false for none; null finds the usual ones
  wrappers: []  # with any, the envs step one by one
  eval_wrappers: ${env.wrappers}

checkpoint:
  every: 1_000_000  # steps are cheap here, so checkpoint.seconds comes first

video:
  max_steps: 200  # EnvPool draws in full quality, which is slow without a GPU
