# @package _global_
# Imitation by flow matching, for demonstrations by people.
defaults:
  - bc
  - _self_
  - /recipes/flow: null
  - override /head: flow
  - override /normalizer: zscore

steps: 30_000  # a set of under 25,000 steps gets fewer
eval:
  every: 5_000
data:
  horizon: 16
  history: 2

algo:
  net_arch: []  # the head has layers of its own
  frame_batch_size: 32
  weight_decay: 0.05
  state_noise: 0.0
  shift: 4
  average_rate: 0.002
  warmup_steps: 200
