episode_monitor:
  _target_: fastwam.envs.EpisodeMonitor
