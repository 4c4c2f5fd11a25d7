# @package _global_
# Stock SB3, at its defaults.
defaults:
  - _self_
  - /recipes/ppo: null  # follows from the run

algo:
  _target_: stable_baselines3.PPO
  learning_rate: 3.0e-4
  n_steps: 2048  # per env, between updates
  batch_size: 64
  n_epochs: 10
  gamma: 0.99
  gae_lambda: 0.95
  clip_range: 0.2
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  critic_only: null  # a list of the observation's keys that the critic sees and the actor does not
  policy_kwargs:
    net_arch: [64, 64]

normalizer:
  rewards: true  # or a large value loss takes up all of the clipped gradient
