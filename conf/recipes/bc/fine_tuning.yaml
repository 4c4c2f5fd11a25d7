# @package _global_
# What algo=bc changes under init=.
steps: 1_000
eval:
  every: 250

algo:
  learning_rate: 5.0e-4
  warmup_steps: 50
