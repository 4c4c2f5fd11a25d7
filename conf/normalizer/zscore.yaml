defaults:
  - none
  - _self_

mode: z-score
