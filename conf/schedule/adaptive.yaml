_target_: fastwam.agents.AdaptiveSchedule
metric: return_mean  # or success_final, success_any, or a metric wrapper's
incr_threshold: 0.0  # above this, multiply by incr_factor
decr_threshold: null  # below this, by decr_factor; null is minus incr_threshold
invert: false  # swap the factors
initial_value: null  # null is the setting's value without a schedule
min_value: 1.0e-10
max_value: 1.0e+10
incr_factor: 1.4
decr_factor: 0.7
