# Stock SB3's hyperparameters on the fast update. sac.yaml explains the keys.
_target_: fastwam.agents.FastSAC
learning_rate: 3.0e-4
buffer_size: 1_000_000
learning_starts: 100
batch_size: 256
gradient_steps: 1
tau: 0.005
gamma: 0.99
n_steps: 1
ent_coef: auto
target_entropy: auto
net_arch: [256, 256]
layer_norm: false
n_critics: 2
n_atoms: 1
critic_reduction: min
weight_decay: 0.0
policy_delay: 1
update_burst: 1
actor_average_rate: 1.0
noise_correlation: 0.0
correlated_steps: 100
hold_rate: 0.0
holds_start: 0
demonstration_share: 0.25
precision: auto
compiled: true
