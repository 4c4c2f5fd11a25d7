# @package hydra.launcher
ray:
  init:
    include_dashboard: false
  remote:
    num_cpus: ${cores_per_job:${threads},${n_envs},${subprocess}}
    num_gpus: ${gpus_per_job:${device},${hydra.overrides.task}}
