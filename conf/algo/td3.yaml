# Stock SB3, at its defaults, with the exploration noise of the TD3 paper.
defaults:
  - _self_
  - /recipes/td3: null  # follows from the run
  - override /noise@_global_.noise: normal

_target_: stable_baselines3.TD3
learning_rate: 1.0e-3
buffer_size: 1_000_000
learning_starts: 100
batch_size: 256
gradient_steps: 1  # updates per agent step, whatever n_envs is
tau: 0.005
gamma: 0.99
n_steps: 1
policy_delay: 2
target_policy_noise: 0.2
target_noise_clip: 0.5
policy_kwargs:
  net_arch: [400, 300]
