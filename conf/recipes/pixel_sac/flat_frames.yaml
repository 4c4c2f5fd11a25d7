# @package _global_
# What it changes further without demonstrations, whose frames the env's would have to match.
wrapper:
  camera:
    resolution: [32, 32]
    oversample: 2
    renderer: flat
