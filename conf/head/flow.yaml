# @package algo.head
# Draws a chunk by flow matching.
_target_: fastwam.imitation.FlowHead
width: 256
blocks: 2  # residual blocks that see the noisy chunk
dropout: 0.1
steps: 10  # from noise to a chunk
temperature: 0.01  # of the one fixed noise that a deterministic chunk starts from
