live_view:
  _target_: fastwam.envs.LiveView
  resolution: [480, 480]
