# @package _global_
# sac from stacked frames, and from the arm's own state where the env's config says what that is.
defaults:
  - sac@algo
  - _self_

steps: 50_000
algo_wrappers: [camera, arm_state, frame_stack]
wrapper:
  camera:
    resolution: [64, 64]
  frame_stack:
    k: 2
curriculum:  # tuned for sac from state
  cut_after: 0
  retry_share: 0.0
  settle_after: 0
eval:
  every: 2_500  # evaluation has to draw frames too

algo:
  learning_rate: 1.0e-3
  buffer_size: 200_000
  batch_size: 64
  train_freq: 2  # agent steps per update
  update_burst: 1
  policy_delay: 1
  critic_reduction: min
  actor_average_rate: 0.01
  hold_rate: 0.0
  latent_size: 50
  encoder_rate_share: 0.5  # of learning_rate
  shift: 2  # pixels each way
  dynamics_weight: 0.0  # of the auxiliary latent-dynamics loss; 0 turns it off
  dynamics_noise: 0.02
