video_recorder:
  _target_: fastwam.envs.VideoRecorder
  save_dir: videos/episodes  # relative to the command's folder
  resolution: ${video.resolution}
  fps: ${video.fps}
  camera: ${video.camera}
