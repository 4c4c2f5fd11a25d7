defaults:
  - none
  - _self_

mode: running
