# Our SAC with hindsight relabelling, for goal envs.
defaults:
  - sac
  - _self_

_target_: fastwam.agents.HindsightSAC
hindsight_share: 0.8  # of each batch, which gets a goal that its episode reached later
n_steps: 3
net_arch: [128, 128, 128]
hold_rate: 0.0
