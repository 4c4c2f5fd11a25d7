# @package hydra.launcher
cpus_per_task: ${cores_per_job:${threads},${n_envs},${subprocess}}
gpus_per_node: ${gpus_per_job:${device},${hydra.overrides.task},${.gres},${.gpus_per_task}}
mem_gb: 4
timeout_min: 240
max_num_timeout: 20  # requeues; each resumes the run
