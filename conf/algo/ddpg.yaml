defaults:
  - override /noise@_global_.noise: normal

_target_: stable_baselines3.DDPG
learning_rate: 1.0e-3
buffer_size: 1_000_000
learning_starts: 1_000
batch_size: 256
gradient_steps: 1  # updates per agent step, whatever n_envs is
tau: 0.005
gamma: 0.98
n_steps: 1
policy_kwargs:
  net_arch: [256, 256]
