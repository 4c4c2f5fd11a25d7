defaults:
  - sac
  - _self_

_target_: curious.CuriousSAC
bonus: 0.1  # for an observation that is new, to one decimal place
share: 0.5  # of the visits that are counted
