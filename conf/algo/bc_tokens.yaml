# @package _global_
# Behaviour cloning with a small transformer over the chunk's wavelet tokens.
defaults:
  - bc
  - _self_

algo:
  transformer: [2, 64]
  batch_size: 64
