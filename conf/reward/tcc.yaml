# Distance to the goal in a cycle-consistent embedding.
defaults:
  - progress
  - _self_

method: tcc
