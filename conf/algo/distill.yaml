# @package _global_
# A camera policy that the policy in teacher= teaches in the simulator, by DAgger.
defaults:
  - bc
  - _self_
  - override /encoder: small
  - override /normalizer: zscore

algo_wrappers: [camera, arm_state]
wrapper:
  camera:
    resolution: [32, 32]
    oversample: 2
    renderer: flat
curriculum:
  cut_after: 10
  retry_share: 0.3
data:
  horizon: 1

algo:
  _target_: fastwam.imitation.Distillation
  frames: true
  image_size: ${wrapper.camera.resolution}
  execute: 1
  batch_size: 64
  weight_decay: 0.05
  warmup_steps: 200
  colour_jitter: 0.0  # the wrapper randomize varies the looks
  env_steps: 5  # agent steps that are gathered for each gradient step
  buffer_size: 50_000  # of the latest agent steps
  teacher_phase: 0.33  # the share of the run over which the student takes over the acting
  action_noise: 0.2  # added while gathering, as a share of half an action's range
  state_weight: 1.0  # of the loss on predicting the teacher's state
