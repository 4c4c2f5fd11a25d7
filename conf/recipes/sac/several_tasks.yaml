# @package _global_
# What algo=sac changes where env.task names several. `per_task` multiplies by their number, and its
# second number is its least.
steps: ${per_task:100_000,250_000}
eval:
  every: ${per_task:5_000}
  check_every: ${per_task:1_000}
checkpoint:
  every: ${per_task:20_000}
  seconds: 300

algo:
  learning_rate: 1.5e-3
  learning_starts: ${per_task:1_000}
  holds_start: ${per_task:5_000}
  batch_size: 160
  train_freq: 2
  net_arch: [192, 192]
  critic_arch: [256, 256]
