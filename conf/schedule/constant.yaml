_target_: fastwam.agents.LinearSchedule
start: null  # null is the setting's value without a schedule
end: ${.start}
