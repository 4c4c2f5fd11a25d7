time_limit:
  _target_: fastwam.envs.EnforceMaxPathLength
  max_path_length: 300
