# @package _global_
# Our SAC with hindsight relabelling, for goal envs.
defaults:
  - sac@algo
  - _self_

curriculum:  # tuned for sac from state
  cut_after: 0
  retry_share: 0.0
  settle_after: 0

algo:
  hindsight_share: 0.8
  n_steps: 3
  net_arch: [128, 128, 128]
  hold_rate: 0.0
  learning_starts: 3_000
  ent_coef: 0.03  # a learned one decays while no goal is reached, and the arm then wanders off
  noise_correlation: 0.4
