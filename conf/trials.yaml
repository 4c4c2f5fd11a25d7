defaults:
  - command
  - server
  - _self_

checkpoint: null  # two checkpoint or run folders, as a list
resume: null  # the folder of trials to go on with
error: 0.05  # the most chance of naming a winner between equal policies
max_trials: 100  # of each policy, after which the two count as alike
order_seed: null  # null draws an order that nobody can know

hydra:
  job:
    name: trials
  help:
    template: |
      Tell which of two policies is better, by blind trials on a robot. Examples:
        fastwam trials 'checkpoint=[RUN_A,RUN_B]'
        fastwam trials resume=FOLDER

      $CONFIG
      ${hydra.help.footer}
