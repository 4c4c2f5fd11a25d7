# @package _global_
# What algo=bc_tokens changes under init=.
steps: 4_000
eval:
  every: 1_000

algo:
  learning_rate: 5.0e-4
