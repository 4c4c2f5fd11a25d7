# @package _global_
# TD3 on Pendulum that explores less as it gets better: the noise shrinks after each evaluation whose
# return is above -400, and grows after each below -800.
defaults:
  - override /env: gym
  - override /algo: td3
  - override /schedule@noise.std: adaptive

steps: 10_000
env:
  id: Pendulum-v1
algo:
  gamma: 0.98
  learning_starts: 1_000
  policy_kwargs:
    net_arch: [256, 256]
eval:
  every: 1_000
noise:
  std:
    metric: return_mean
    incr_threshold: -400.0
    decr_threshold: -800.0
    invert: true
    initial_value: 0.2
    min_value: 0.02
    max_value: 0.6
