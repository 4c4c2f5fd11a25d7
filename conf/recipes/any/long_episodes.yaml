# @package _global_
# What any RL changes for episodes of over 200 agent steps that have no success flag.
eval:
  every: ${problem:episode_steps,20}
  episodes: 5
