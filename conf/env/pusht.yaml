# @package _global_
# Needs the extra of the same name. The data is Diffusion Policy's pusht_cchi_v7_replay.zarr.
env:
  _target_: fastwam.envs.PushTEnv
  task: PushT-v0
  wrappers: []  # innermost first
  eval_wrappers: ${env.wrappers}

data:
  angles: [4]  # the T's
  proprioception: 2  # with frames, a policy sees only the pusher's position
  transforms: [{type: relative_joints, dims: [0, 1]}]  # an action is a position for the pusher

wrapper:
  camera:
    resolution: [96, 96]
    key: img

video:
  fps: 10
