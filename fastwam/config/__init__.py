"""From a command line to typed settings, and to a plan for a run or a sweep."""
