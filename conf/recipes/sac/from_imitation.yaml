# @package _global_
# What algo=sac changes where init= names an imitation policy. An agent step is then a whole chunk.
steps: 25_000
eval:
  every: 2_000
  check_every: 250

algo:
  learning_rate: 1.0e-3
  learning_starts: 500
  gradient_steps: 2
  gamma: 0.95
  n_steps: 3
  action_cost: 2.0  # on the shift's squared length; falls as 1/t
  ent_coef: 0.006  # fixed, so that the noise grows as that cost falls
  critic_reduction: min
  actor_average_rate: 0.002
  noise_correlation: 0.5
  hold_rate: 0.0
