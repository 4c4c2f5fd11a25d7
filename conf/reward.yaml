defaults:
  - command
  - data: demonstrations
  - reward: progress
  - _self_

out: null  # a folder; null is reward/ in the run's folder
overwrite: false  # write into an `out` that is not empty
hold_out_every: 5  # one video in so many is kept for the report
seed: 0
threads: 1
device: cpu  # or cuda, or auto

hydra:
  job:
    name: reward
  help:
    template: |
      Fit a reward model to videos that each run from a task's start to its goal. Examples:
        fastwam reward data.path=demos.hdf5 out=DIR
        fastwam reward data.path=FOLDER_OF_VIDEOS reward=tcc out=DIR
        fastwam reward data.path=demos.hdf5 reward.encoder=timm/resnet18.a1_in1k
      Then: fastwam train reward.path=DIR

      $CONFIG
      ${hydra.help.footer}
