# @package _global_
# The protocol of TD-MPC2's published curves: 200 simulator steps, each action repeated twice, and a
# fresh, visible goal at each reset.
env:
  _target_: fastwam.envs.MetaWorldEnv
  task: window-open-v3  # or a list, MT10 or MT50, for one policy that is told its task
  goal_seed: null  # a number picks among the 50 fixed goals of MT1 with that seed
  horizon: 500  # the simulator's own limit; raise it for a longer time_limit
  camera: closeup  # or one of Meta-World's own, such as corner2
  shadows: false  # in videos; several times slower without a GPU
  wrappers: [time_limit, action_repeat]  # innermost first
  eval_wrappers: ${env.wrappers}

wrapper:
  time_limit:
    max_path_length: 200
  action_repeat:
    repeat: 2
  camera:
    camera: [null, gripperPOV]  # the usual view, and one from the wrist
  arm_state:
    dims: 4  # the hand's position and the gripper's opening

steps: 250_000  # a solved task stops sooner, and one that needs a grasp may take most of these

eval:
  every: 5_000  # the checks between evaluations stop a solved task

normalizer:
  min_std: 0.1  # one scale for the positions of hand, objects and goal, which are all in metres
