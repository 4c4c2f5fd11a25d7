reward_scale:
  _target_: fastwam.envs.RewardScale
  scale: 1.0
