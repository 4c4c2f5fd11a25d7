# @package _global_
# Needs the extra of the same name.
defaults:
  # Random actions never lift anything, so their statistics would not last.
  - override /normalizer: running

env:
  _target_: fastwam.envs.RobosuiteEnv
  task: Lift
  robots: Panda  # or a list, for a task with two arms
  keys: null  # a list, as [robot0_eef_pos,object,agentview_image], gives a dict; null, all the state
  image_resolution: [84, 84]  # width and height of the frames among `keys`
  horizon: 100  # steps, at 20 a second
  reward_shaping: true
  camera: agentview
  shadows: false  # in videos
  kwargs: {}  # for robosuite.make, as in +env.kwargs.control_freq=10
  wrappers: []  # innermost first
  eval_wrappers: ${env.wrappers}

wrapper:
  camera:
    camera: [null, robot0_eye_in_hand]  # the usual view, and one from the wrist

steps: 250_000  # a solved task stops sooner, and Lift takes about 100,000

eval:
  every: 5_000  # the simulator is slow

normalizer:
  min_std: 0.02
