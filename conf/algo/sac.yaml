# The tuned recipe.
_target_: fastwam.agents.FastSAC
learning_rate: 2.0e-3
buffer_size: 1_000_000
learning_starts: 1_000
batch_size: 128
gradient_steps: 1  # updates per agent step, whatever n_envs is
tau: 0.05
gamma: 0.95
n_steps: 5  # rewards summed before bootstrapping
ent_coef: auto_0.005  # learned, from this value
target_entropy: -2
net_arch: [128, 128]
layer_norm: true
n_critics: 2
n_atoms: 51  # 1 gives scalar critics
critic_reduction: mean  # or min
weight_decay: 0.01
policy_delay: 2  # critic updates per actor update
update_burst: 16  # updates made at a time, which keeps the caches warm
actor_average_rate: 0.004  # of the averaged actor that is evaluated; 1 is no averaging
noise_correlation: 0.8  # between successive draws of the exploration noise
demonstration_share: 0.25  # of each batch, where data.path is set
precision: auto  # float32, bfloat16, or auto: bfloat16 where the processor has it natively
