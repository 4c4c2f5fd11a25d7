# @package _global_
# What algo=pixel_sac changes where a network predicts the simulator's state from the frames.
wrapper:
  frame_stack:
    k: 1

algo:
  state_estimator: true
  critic_only: [privileged_state]
  latent_size: 64
  shift: 0  # it would hide where things are
