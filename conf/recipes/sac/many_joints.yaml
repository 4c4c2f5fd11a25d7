# @package _global_
# What algo=sac changes further where such an env has 17 or more action values, as a humanoid has.
algo:
  critic_batch_norm: true  # or a humanoid seldom learns to stand
  tau: 0.02
  n_steps: 3
  target_entropy: auto_0.5
