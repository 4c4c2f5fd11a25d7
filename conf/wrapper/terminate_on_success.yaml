terminate_on_success:
  _target_: fastwam.envs.TerminateOnSuccess
