# @package _global_
# Behaviour cloning with a small transformer over the chunk's wavelet tokens.
defaults:
  - bc
  - _self_
  - /recipes/bc_tokens: null
  - override /head: tokens

steps: 25_000
eval:
  every: 5_000
data:
  horizon: 16
  history: 2

algo:
  net_arch: [256, 256, 256, 256]
  batch_size: 64
  weight_decay: 0.05
  state_noise: 0.0
  shift: 4
  average_rate: 0.002
  warmup_steps: 200
