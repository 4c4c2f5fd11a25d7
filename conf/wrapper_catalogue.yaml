# Every wrapper is loaded. env.wrappers and env.eval_wrappers list the ones in use.
defaults:
  - wrapper:
      - action_delay
      - action_repeat
      - action_size
      - action_smoothness
      - arm_state
      - camera
      - episode_monitor
      - frame_stack
      - info_metric
      - live_view
      - observation_noise
      - randomize
      - render
      - reward_scale
      - terminate_on_success
      - time_limit
      - video_recorder
