# @package hydra.launcher
gpus_per_node: ${gpus_per_job:${device},${hydra.overrides.task}}
timeout_min: 1440
