# @package _global_
# What algo=sac changes further for 8 or more action values under the longest discount, as in Ant.
# Its critics would overestimate, and replayed actions stray too far for n-step returns.
algo:
  gamma: 0.98
  n_steps: 1
  critic_reduction: min
  critic_batch_norm: true  # or the critics hardly notice small actions, and Ant learns only to stand
  tau: 0.02
normalizer:
  min_std: 0.5  # or rare contact forces drown out the joints
