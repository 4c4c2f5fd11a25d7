defaults:
  - command
  - server
  - _self_

checkpoint: ???  # a checkpoint or run folder

hydra:
  job:
    name: serve
  help:
    template: |
      Serve a policy on openpi's WebSocket protocol. Examples:
        fastwam serve checkpoint=RUN port=8000
        FASTWAM_API_KEY=SECRET fastwam serve checkpoint=RUN host=0.0.0.0

      $CONFIG
      ${hydra.help.footer}
