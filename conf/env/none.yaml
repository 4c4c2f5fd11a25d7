# @package _global_
# No simulator, as for a real robot's data. Imitation is then judged on held-out episodes.
env: null
