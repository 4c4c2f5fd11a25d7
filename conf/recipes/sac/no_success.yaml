# @package _global_
# What algo=sac changes for an env without a success flag, such as a walker.
algo:
  learning_rate: 1.0e-3
  n_steps: ${problem:n_steps}  # 3 under the longest discount, and otherwise 1
  net_arch: [128, 128, 128]  # depth pays more than width for its arithmetic
  n_atoms: 101
  target_entropy: auto
  noise_correlation: 0.0
  hold_rate: 0.0
