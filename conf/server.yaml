# What the commands that serve a policy share.
host: 127.0.0.1  # any other needs the environment variable FASTWAM_API_KEY, or allow_anyone
port: 8000  # 0 takes a free one
allow_anyone: false  # serve other machines without a key
task: null  # for messages without a prompt, if the policy has several
deterministic: true
seed: 0  # of the samples, if it is not
limits:  # on actions: a number, a list, or {JOINT: number}; null keeps the policy's own
  low: null
  high: null
  speed: null  # the most that an action may move in a step; inf is no limit
check_inputs: true  # refuse observations that seem to be in other units, or from another camera
max_message_megabytes: 64
max_connections: 32
threads: 1  # PyTorch's
device: cpu
trust: false  # let a stored config import classes that no config on the search path names
