# @package _global_
# What algo=flow changes where env.task names several. `per_task`'s second number is its least.
steps: ${per_task:4_000,30_000}
eval:
  every: ${per_task:1_000,5_000}

algo:
  batch_size: 128
