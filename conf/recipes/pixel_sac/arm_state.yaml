# @package _global_
# What it changes further where the env says how many of its values the arm itself knows.
wrapper:
  arm_state:
    dims: ${problem:arm_dims}
