# @package _global_
# What algo=pixel_sac changes without a state estimator. Each update then trains an encoder.
steps: 50_000
curriculum:  # tuned for sac from state
  cut_after: 0
  retry_share: 0.0
  settle_after: 0
eval:
  every: 2_500

algo:
  state_estimator: false
  learning_rate: 1.0e-3
  batch_size: 64
  train_freq: 2  # agent steps per update
  update_burst: 1
  policy_delay: 1
  critic_reduction: min
  actor_average_rate: 0.01
  hold_rate: 0.0
