# @package hydra.launcher
n_jobs: ${jobs_that_fit:${threads},${n_envs},${subprocess}}
batch_size: "1"
