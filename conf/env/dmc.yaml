# @package _global_
# DeepMind Control, under TD-MPC2's protocol: 1,000 simulator steps, each action repeated twice.
# Needs the extra of the same name.
defaults:
  - override /normalizer: running

env:
  _target_: fastwam.envs.DMControlEnv
  task: walker-run  # the domain and the task
  camera: null  # null is the model's first
  shadows: false  # in videos
  wrappers: [action_repeat]  # innermost first
  eval_wrappers: ${env.wrappers}

steps: 250_000
