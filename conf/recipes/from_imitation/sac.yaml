# @package _global_
# What algo=sac changes where init= names an imitation policy. An agent step is then a whole chunk.
steps: 25_000
eval:
  every: 2_000
  check_every: 250

residual:
  scale: 0.5

algo:
  learning_rate: 1.0e-3
  learning_starts: 500
  gradient_steps: 2
  gamma: 0.9
  n_steps: 3
  noise_correlation: 0.5
  hold_rate: 0.0
