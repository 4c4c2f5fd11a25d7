# @package _global_
# What algo=bc changes where env.task names several. `per_task`'s second number is its least.
steps: ${per_task:2_000,4_000}
eval:
  every: ${per_task:1_000,2_000}

algo:
  net_arch: [256, 256, 256]
  batch_size: 256
