# @package _global_
# What algo=ppo changes where n_envs is above 1. SB3's rollout would grow with the envs, until a run
# of 64 made a single update. Here the envs share one rollout, which has about 32 minibatches.
algo:
  n_steps: ${shared_by_envs:2048,64}  # a multiple of the second number
  batch_size: ${per_env:2,64}  # at least the second number
