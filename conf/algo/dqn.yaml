# SB3's DQN, with settings for small tasks such as CartPole. Its own defaults are for Atari.
_target_: stable_baselines3.DQN
learning_rate: 1.0e-3
buffer_size: 100_000
learning_starts: 1_000
batch_size: 64
train_freq: 256  # with gradient_steps, one update per two agent steps, whatever n_envs is
gradient_steps: 128
gamma: 0.99
n_steps: 3
target_update_interval: 10
exploration_fraction: 0.1
exploration_final_eps: 0.04
policy_kwargs:
  net_arch: [256, 256]
