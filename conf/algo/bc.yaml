# @package _global_
# Behaviour cloning: predict data.horizon actions, and execute the first few.
defaults:
  - _self_
  - /head: regression
  - /encoder: keypoints
  - /recipes/bc: null  # follows from the run
  - override /normalizer: quantile

steps: 4_000  # gradient steps
eval:
  every: 2_000
  stop_at: null
data:
  horizon: 8
normalizer:
  min_std: 0.01

algo:
  _target_: fastwam.imitation.BehaviourCloning
  execute: 4  # actions of each chunk
  frames: false  # true sees every camera of the data, and a list those cameras
  image_size: 84  # frames are resized to this square, or to [width, height]
  state_dims: null  # see only so many state values, from the first; null is all
  net_arch: [256, 256]  # between the encoders and the head
  batch_size: 128
  frame_batch_size: null  # with frames, a batch has so many observations, each several times over
  learning_rate: 2.0e-3
  final_rate_share: 0.02  # the rate falls linearly to this share of itself
  weight_decay: 0.01
  state_noise: 0.02  # added to the normalised state, so that small drifts are familiar
  shift: 0  # frames are moved by up to so many pixels in training
  colour_jitter: 0.15  # the most that the frames' brightness and contrast change in training
  average_rate: 1.0  # at which the acting weights follow the trained ones; 1 keeps no average
  warmup_steps: 0  # over which the learning rate rises
