# @package _global_
# sac from stacked frames, and from the arm's own state where the env's config says what that is.
defaults:
  - sac@algo
  - _self_
  - /recipes/pixel_sac: null  # follows from the run

algo_wrappers: [camera, arm_state, frame_stack]
wrapper:
  camera:
    resolution: [64, 64]
  frame_stack:
    k: 2

algo:
  buffer_size: 200_000
  state_estimator: null  # null is true where a simulator with a success flag has a state to predict
  estimator_delay: 8  # critic updates per update of the estimator
  latent_size: 50
  encoder_rate_share: 0.5  # of learning_rate
  shift: 2  # pixels each way
  dynamics_weight: 0.0  # of the auxiliary latent-dynamics loss; 0 turns it off
  dynamics_noise: 0.02
