defaults:
  - none
  - _self_

mode: q01/q99
