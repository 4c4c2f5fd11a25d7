camera:
  _target_: fastwam.envs.CameraObservation
  resolution: [84, 84]  # width, height
  camera: null  # null is the env's usual view
  draft: true  # coarse meshes, no shadows, no smoothing: several times faster without a GPU
