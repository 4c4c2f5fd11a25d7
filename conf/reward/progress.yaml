# How far through its video a frame lies, refitted in training against the agent's own frames.
path: null  # for training: a folder that `fastwam reward` wrote; null is the env's own reward
signal: null  # what the env adds: env, success or none; null is env, or none where path is set
frame_rate: 15  # the most frames drawn in a second of the env's time; null draws at every step
transfer: null  # true allows a model from another task, camera or scene

# For `fastwam reward`:
method: progress
# One of a data set's cameras, or a list with the wrist's last. Null is all that `fastwam collect`
# recorded. For a folder of videos, it is the name of the camera that recorded them.
camera: null
encoder: null  # a pretrained ResNet, as timm/resnet18.a1_in1k or a folder; null trains a small one
size: null  # frames are resized to this square; null is 64, or 32 for several cameras and no encoder
steps: 600
batch_size: 64
learning_rate: 1.0e-3

refit:  # for training
  every: 500  # agent steps between refits, at least; 0 keeps the model as it was fitted
  growth: 0.1  # and at least this share of the steps so far
  steps: 100
  batch_size: 64  # half from the videos, half from the agent
  learning_rate: 1.0e-3
  own_weight: 0.5  # of the agent's frames, against the videos'
  own_weight_steps: 15_000  # after which that falls as 1/t, unless signal=success; null is never
