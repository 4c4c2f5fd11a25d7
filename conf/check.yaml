defaults:
  - train
  - _self_

hydra:
  job:
    name: check
  help:
    header: |
      Test an env as training would build it. It takes training's overrides. Examples:
        fastwam check env=gym env.id=Pendulum-v1
        fastwam check env.task=push-v3 algo=pixel_sac
        fastwam check --config-dir conf env=my_robot
