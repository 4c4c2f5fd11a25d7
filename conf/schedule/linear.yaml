_target_: fastwam.agents.LinearSchedule
start: null  # null is the setting's value without a schedule
end: 0.0
start_fraction: 0.0  # the share of training after which the value starts to move
end_fraction: 1.0
