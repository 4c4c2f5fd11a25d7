# @package _global_
# A long run would learn a small set by heart. The last two numbers are the least and the most.
steps: ${per_demonstrated_step:1.2,2_000,30_000}
