# @package _global_
# The frames that a state estimator sees.
wrapper:
  camera:
    resolution: [32, 32]
    oversample: 2
    renderer: flat
