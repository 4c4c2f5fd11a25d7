# @package algo
# Generates the chunk's wavelet tokens with a small transformer.
head:
  _target_: fastwam.imitation.TokenHead
  layers: 2
  width: 64
  cutoff: 0.5  # a deterministic chunk takes the median of the tokens over this share of the likeliest
