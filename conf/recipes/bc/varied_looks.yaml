# @package _global_
# What algo=distill changes under the wrapper randomize. Each episode shows it only one look.
steps: 12_000
eval:
  every: 4_000
