# @package _global_
# What algo=sac changes where env.task names several. `per_task` multiplies by their number.
steps: ${per_task:150_000}
eval:
  every: ${per_task:10_000}
  check_every: ${per_task:1_000}
checkpoint:
  every: ${per_task:20_000}
  seconds: 300

algo:
  learning_rate: 1.0e-3
  learning_starts: ${per_task:1_000}
  holds_start: ${per_task:8_000}
  batch_size: 256
  train_freq: 4  # agent steps for each update
  net_arch: [256, 256]
  critic_arch: [384, 384]
