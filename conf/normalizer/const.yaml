defaults:
  - none
  - _self_

mode: "-1/1"  # this range goes to [-1, 1]
