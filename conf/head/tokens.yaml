# @package algo
# Generates the chunk's wavelet tokens with a small transformer.
transformer: [2, 64]
head:
  _target_: fastwam.imitation.TokenHead
  cutoff: 0.5  # a deterministic chunk takes the median of the tokens over this share of the likeliest
