# @package _global_
# What algo=sac changes further where such an env has 17 or more action values, as a humanoid has.
algo:
  critic_arch: [256, 256]
