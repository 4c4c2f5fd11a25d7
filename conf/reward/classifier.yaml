# The probability that a frame is a video's last.
defaults:
  - progress
  - _self_

method: classifier
