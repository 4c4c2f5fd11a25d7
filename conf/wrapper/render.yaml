render:
  _target_: fastwam.envs.RenderWrapper
  camera_key: agentview_image
  flip_vertical: false
