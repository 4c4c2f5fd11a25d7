defaults:
  - alpert
  - _self_

wavelet: db1
level: 2
