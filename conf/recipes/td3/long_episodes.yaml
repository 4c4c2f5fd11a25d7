# @package _global_
# What td3 and ddpg change for episodes of over 200 agent steps that have no success flag.
algo:
  learning_starts: 10_000  # as RL Zoo has for gym's MuJoCo tasks
