path: null  # a data set's folder or file, or hf://datasets/OWNER/NAME; a list of them is pooled
horizon: 16  # actions in a chunk
history: 1  # observations that a policy sees, the newest last
episodes: null  # of each path: null takes all, a number the first so many, a list those numbers
exclude: []  # episodes to leave unread, as [3,7], or as [b.hdf5:3] where sets are pooled
mask: null  # keep the episodes of this robomimic mask
tasks: null  # keep the episodes of these tasks
by_task: null  # tell the policy each episode's task; null does if the data names several
action_keys: null  # a list of the keys to use; null takes those with the usual names
state_keys: null
terminal: null  # for SAC: whether a done flag before the time limit means that the env terminated
angles: []  # state values in radians that wrap around, counted over the keys in order
proprioception: null  # a policy with frames sees only so many state values, from the first
previous_action: false  # add the action before each step to its state, as previous_<key>
transforms: []  # applied in order, as in [{type: relative_joints, dims: [0, 1, 2]}]
allow: []  # checks to pass over, such as [pauses,failures]; docs/demonstrations.md lists them
version: 3  # of how files are read; a stored run keeps its own
embodiments: {}  # for `fastwam stats`: robots kept apart, each with its own of the keys above
