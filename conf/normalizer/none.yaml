mode: null
stats: null  # a statistics file; null computes them, from data.path or from random episodes
min_std: 0.05  # floors the deviation, so that an object at rest does not saturate once it moves
exception_mode: {}  # a mode for single keys of a dict observation
stepwise: false  # in imitation, give each position in a chunk its own statistics
cover_actions: true  # widen a dimension until none of the data's actions is clamped
rewards: false  # also divide rewards by the running deviation of the return
probe_steps: 1_000
cache_dir: ${oc.env:FASTWAM_CACHE,'~/.cache/fastwam'}
strict_cache: true  # false also takes statistics that another version of fastwam cached
