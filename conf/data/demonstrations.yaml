path: null  # a LeRobot folder, a Minari folder or an HDF5 file; a list of them is pooled
horizon: 16  # actions in a chunk
episodes: null  # of each path: null takes all, a number the first so many, a list those indices
action_keys: null  # a list of the keys to use; null takes all
state_keys: null
previous_action: false  # add the action before each step to its state, as previous_<key>
transforms: []  # applied in order, as in [{type: relative_joints, dims: [0, 1, 2]}]
embodiments: {}  # for `fastwam stats`: robots kept apart, each with its own of the keys above
