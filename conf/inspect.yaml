defaults:
  - command
  - _self_
  - data: demonstrations

out: null  # the folder for index.html and episodes.csv; null is the run's folder
overwrite: false  # write into an out that is not empty
width: 192  # of the page's videos, in pixels

hydra:
  job:
    name: inspect
  help:
    template: |
      See demonstrations before you train on them: each episode's videos, joints and problems.
        fastwam inspect data.path=PATH out=DIR

      $CONFIG
      ${hydra.help.footer}
