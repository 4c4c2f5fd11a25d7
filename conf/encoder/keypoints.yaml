# @package algo.encoder
# Three convolutions and a spatial softmax, sized for a CPU.
_target_: fastwam.imitation.KeypointEncoder
keypoints: 32
