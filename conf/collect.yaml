defaults:
  - command
  - replay
  - _self_
  - wrapper_catalogue
  - normalizer: null  # unused here, but an env's config may choose one
  - env: metaworld

out: null  # an HDF5 file; null is demos.hdf5 in the run's folder
overwrite: false
episodes: 50  # to keep, of each task
seed: 0
frames: false  # also store what wrapper.camera sees
keep_failures: false  # keep episodes that never succeed
max_failures: 50  # give up after so many failures in a row
max_steps: 10_000  # cuts off an episode that has no time limit
checkpoint: null  # a policy to record, on its own env; null is Meta-World's scripted expert
deterministic: true

hydra:
  job:
    name: collect
  help:
    template: |
      Record demonstrations as HDF5 in robomimic's layout. Examples:
        fastwam collect env.task=push-v3 episodes=50 out=demos.hdf5
        fastwam collect env.task=push-v3 frames=true 'wrapper.camera.resolution=[96,96]'
        fastwam collect checkpoint=RUN out=demos.hdf5

      $CONFIG
      ${hydra.help.footer}
