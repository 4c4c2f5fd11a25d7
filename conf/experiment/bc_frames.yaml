# @package _global_
# Behaviour cloning on Meta-World from the camera, the hand's position and the gripper's opening.
defaults:
  - override /algo: bc

steps: 3_000
algo:
  frames: true
  state_dims: 4
  batch_size: 64
