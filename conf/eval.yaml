defaults:
  - command
  - replay
  - _self_
  - normalizer: null  # env=gym chooses one for training; a checkpoint brings its own
  - env: null

checkpoint: ???  # a checkpoint or run folder, or a list of them to compare side by side
episodes: 50
seed: 1000  # the run's own seed gives the episodes that it was evaluated on in training
deterministic: true
execute: null  # actions to take of each chunk; null is the policy's own
delay: 0  # agent steps from an observation to its answer, as a network or a slow computer adds
task: null  # what a policy with several tasks is told; null is the env's

hydra:
  job:
    name: eval
  help:
    template: |
      Score a checkpoint. env and wrapper overrides apply to its stored config. Examples:
        fastwam eval checkpoint=RUN
        fastwam eval checkpoint=RUN env.task=window-close-v3 episodes=20
        fastwam eval 'checkpoint=[RUN_A,RUN_B]'

      $CONFIG
      ${hydra.help.footer}
