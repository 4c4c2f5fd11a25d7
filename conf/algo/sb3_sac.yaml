# Stock SB3, at its defaults.
_target_: stable_baselines3.SAC
learning_rate: 3.0e-4
buffer_size: 1_000_000
learning_starts: 100
batch_size: 256
gradient_steps: 1  # updates per agent step, whatever n_envs is
tau: 0.005
gamma: 0.99
n_steps: 1
ent_coef: auto
target_entropy: auto
policy_kwargs:
  net_arch: [256, 256]
