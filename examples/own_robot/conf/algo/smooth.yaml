defaults:
  - sac
  - _self_

_target_: smooth.SmoothSAC
smoothness: 0.1
