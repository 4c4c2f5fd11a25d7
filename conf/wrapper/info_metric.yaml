info_metric:
  _target_: fastwam.envs.InfoMetric
  keys: [obj_to_target]  # of the env's info; this one is Meta-World's
  aggregations: [mean, min]  # any of min, max, mean, std, sum, raw
  optional: null  # a list of the keys that a whole episode may lack
