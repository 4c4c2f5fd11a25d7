observation_noise:
  _target_: fastwam.envs.ObservationNoise
  std: 0.01  # in the observation's units; or a list with one for each value; or either by key
