# What the commands that run a policy share.
threads: 1  # PyTorch's; results are bit for bit the same only at the same number
device: cpu  # or cuda, or auto: a GPU for large networks and for frames
trust: false  # let a stored config import classes that no config on the search path names

limits:  # on actions: a number, a list, or {JOINT: number}; null keeps the policy's own
  low: null
  high: null
  speed: null  # the most that an action may move in a step; inf is no limit

video:
  episodes: 1  # 0 needs no OpenGL
  resolution: null  # [width, height]; null is the env's own
  fps: 30
  max_steps: null  # of each video; null films the whole episode
  camera: null  # null is the env's usual view
