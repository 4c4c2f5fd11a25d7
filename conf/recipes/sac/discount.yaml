# @package _global_
# The discount follows from the length of an episode.
algo:
  gamma: ${problem:discount}
