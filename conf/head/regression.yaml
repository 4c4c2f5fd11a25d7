# @package algo.head
# Predicts one chunk, under an L1 loss.
_target_: fastwam.imitation.RegressionHead
