# @package _global_
# What algo=sac changes for one task that it learns from the env's reward, or from videos and
# success. It has no effect until the env shows a success.
curriculum:
  cut_after: 10
  retry_share: 0.5
  settle_after: 5
