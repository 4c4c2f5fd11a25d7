# @package _global_
# Behaviour cloning with a small transformer over the chunk's wavelet tokens.
defaults:
  - bc
  - _self_
  - override /head: tokens

algo:
  transformer: [2, 64]  # layers, width
  batch_size: 64
