# @package _global_
# A Go1 that follows a joystick. Under the task's own weights, both sac and ppo only learn to stand
# and turn, so following the command earns more here. docs/legs.md explains.
defaults:
  - override /env: envpool
  - override /algo: sac

steps: 3_000_000
n_envs: 64
eval:
  every: 200_000
checkpoint:
  seconds: 300  # a full buffer has 1.4 GB
normalizer:
  min_std: 0.1

env:
  id: Go1JoystickFlatTerrain-v1
  kwargs:
    tracking_lin_vel_scale: 4.0  # the task's own is 1
    tracking_ang_vel_scale: 1.5  # 0.5
    tracking_sigma: 0.5  # 0.25

algo:
  critic_only: [privileged_state]
  learning_starts: 5_000
  batch_size: 256
  train_freq: 8
  gamma: 0.97
  n_steps: 3
  critic_reduction: mean
  ent_coef: auto_0.001
  target_entropy: auto_0.5
  action_cost: 0.3  # keeps the first actions near the standing pose
