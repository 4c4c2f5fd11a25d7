# @package _global_
# What algo=flow changes with algo.frames. Encoding them is most of the work, and a policy that sees
# its own motion learns to continue that, and to ignore the scene.
data:
  history: 1
