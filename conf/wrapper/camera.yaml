camera:
  _target_: fastwam.envs.CameraObservation
  resolution: [84, 84]  # width, height
  camera: null  # null is the env's usual view; a list draws several, as in [null, gripperPOV]
  key: image  # of the frame that it draws
  own_cameras: true  # where the observation has frames already, resize those and draw none
  draft: true  # coarse meshes, no shadows, no smoothing: several times faster without a GPU
  oversample: 1  # draw so many times as large, and average down
  renderer: opengl  # or flat: no textures and no OpenGL, and several times faster on MuJoCo's envs
