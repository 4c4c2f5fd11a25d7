# The tuned recipe.
defaults:
  - _self_
  - /recipes/sac: null  # follows from the run

_target_: fastwam.agents.FastSAC
learning_rate: 2.0e-3
buffer_size: 1_000_000
learning_starts: 1_000
batch_size: 128
train_freq: 1  # agent steps for each gradient_steps
gradient_steps: 1  # updates, whatever n_envs is
tau: 0.05
gamma: 0.95  # a run takes one from its episodes' length, up to 0.99
n_steps: 5  # rewards summed before bootstrapping
ent_coef: auto_0.005  # learned, from this value
target_entropy: auto_0.5  # half of SB3's auto, which is -1 per action value
net_arch: [128, 128]
critic_arch: null  # the critics' widths, where they differ from net_arch
layer_norm: true
critic_batch_norm: false  # in place of the critics' layer norm, at twice their arithmetic
n_critics: 2
n_atoms: 51  # 1 gives scalar critics
critic_reduction: mean  # or min
weight_decay: 0.01
policy_delay: 2  # critic updates per actor update
update_burst: 16  # updates made at a time, beside the simulator's next steps
actor_average_rate: 0.005  # of the averaged actor that is evaluated; 1 is no averaging
noise_correlation: 0.8  # between successive draws of the exploration noise
correlated_steps: 100  # of each episode, after which the draws are independent
hold_rate: 0.05  # chance a step that some action values are held at random levels; 0 is never
holds_start: 8_000  # agent steps before the first hold
demonstration_share: 0.25  # of each batch, where data.path is set
hindsight_share: 0.0  # of each batch, which gets a goal that its episode reached later
critic_only: null  # a list of the observation's keys that the critics see and the actor does not
action_cost: 0.0  # on the action's squared length, in the actor's loss; falls as 1/t
task_emphasis: 10.0  # multiplies the actor's first embedding of several tasks
precision: auto  # float32, bfloat16, or auto for the faster
compiled: true  # by Numba on a CPU, or as a CUDA graph; false is plain PyTorch
