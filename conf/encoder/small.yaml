# @package algo.encoder
# Two convolutions and a linear layer, for frames of about 32 px and plenty of data.
_target_: fastwam.imitation.SmallEncoder
size: 64
