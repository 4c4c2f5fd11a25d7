# @package hydra.launcher
timeout_min: 1440
