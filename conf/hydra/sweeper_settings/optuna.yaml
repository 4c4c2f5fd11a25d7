# @package hydra.sweeper
direction: maximize
n_trials: 20
n_jobs: 2  # trials proposed at a time
max_failure_rate: 1.0  # a trial that diverges does not end the search
sampler:
  seed: 0  # a repeated search proposes the same trials, and skips those that have finished
