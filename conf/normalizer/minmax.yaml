defaults:
  - none
  - _self_

mode: min/max
