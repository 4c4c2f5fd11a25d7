# What every command shares. fastwam claims its own folders and keeps its own log.
run_dir: null  # the folder to write to; null makes a new one under outputs/

hydra:
  run:
    dir: .
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${now:%f}
  output_subdir: null
  job:
    chdir: false
  job_logging:
    root: null
  hydra_logging:  # Hydra's news of a sweep, without every other library's
    root: {level: ERROR}
    loggers:
      hydra: {level: INFO}
      hydra_plugins: {level: INFO}
  help:
    footer: "Manual: the docs/ folder of the repository. Hydra's own flags: --hydra-help"
