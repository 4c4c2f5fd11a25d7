defaults:
  - command
  - _self_
  - data: demonstrations
  - normalizer: none  # for its cache_dir, strict_cache and stats

out: null  # a .json file; null is stats.json in the run's folder
overwrite: false  # replace out if it exists

hydra:
  job:
    name: stats
  help:
    template: |
      Compute the statistics of demonstrations, and flag constant dimensions and outliers. Examples:
        fastwam stats data.path=PATH data.horizon=32 out=stats.json
        fastwam stats 'data.path=[PATH_A,PATH_B]'
        fastwam stats +data.embodiments.arm.path=PATH_A +data.embodiments.hand.path=PATH_B
        fastwam stats data.path=PATH normalizer.stats=norm_stats.json  # checks that file too

      $CONFIG
      ${hydra.help.footer}
