defaults:
  - command
  - _self_

checkpoint: ???  # a checkpoint or run folder
format: onnx  # or sb3
out: null  # a file; null is policy.onnx or model.zip in the run's folder
overwrite: false
execute: null  # the actions in ONNX's `chunk`, up to the horizon; null is the policy's own
limits:  # on ONNX's actions: a number, a list, or {JOINT: number}; null keeps the policy's own
  low: null
  high: null
  speed: null  # the most that an action may move in a step; inf is no limit
check_inputs: true  # refuse observations that seem to be in other units, or from another camera
trust: false  # let a stored config import classes that no config on the search path names

hydra:
  job:
    name: export
  help:
    template: |
      Write a policy for use without fastwam. Examples:
        fastwam export checkpoint=RUN format=onnx out=policy.onnx
        fastwam export checkpoint=RUN format=sb3 out=model.zip

      $CONFIG
      ${hydra.help.footer}
