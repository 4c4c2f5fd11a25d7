defaults:
  - command
  - replay
  - _self_
  - recipes/any: null  # follows from the run
  - wrapper_catalogue
  - noise: none
  - data: demonstrations
  - tokenizer: alpert
  - reward: progress
  - normalizer: zscore
  - env: metaworld
  - algo: sac
  - schedule@algo.learning_rate: null
  - schedule@algo.clip_range: null
  - schedule@noise.std: null
  - schedule@wrapper.reward_scale.scale: null
  - experiment: null

resume: null  # a run folder to continue
init: null  # a run or a checkpoint whose policy a new run starts from
teacher: null  # for algo=distill: the run or the checkpoint whose policy teaches
seed: 0
steps: 100_000  # agent steps, summed over the envs
n_envs: 1
subprocess: false  # step each env in a process of its own
algo_wrappers: []  # those that the algorithm needs; added outermost unless the env lists them
objective: null  # the score that a search maximises; null is success, and then the return
callbacks: {}  # SB3 callbacks by name, as in +callbacks.mine._target_=my_project.MyCallback
tracker: null  # wandb or mlflow, beside TensorBoard

limits:
  margin: 0.05  # with env=none, the limits are the data's range and this share of it at each end

residual:  # for RL from an imitation policy, which is frozen
  scale: null  # the largest shift, as a share of half an action's range; null is 1 / sqrt(values)
  base: null  # its head and encoder, which init= fills in

curriculum:  # for RL, once the env has shown a success
  cut_after: 0  # end a training episode after so many successful steps in a row; 0 never does
  retry_share: 0.0  # of the episodes, which replay a start that failed
  whole_every: 4  # one episode in so many has a fresh start and runs to its end
  settle_after: 0  # successful episodes after which our SAC aims at reliability; 0 is never

eval:
  every: 2_000  # agent steps; 0 turns evaluation off
  episodes: 10  # of each task
  stop_at: 0.98  # stop at this final-step success; null runs all of `steps`
  confirm_episodes: 44  # fresh successes in a row that the stop needs at its first try; later ones need more
  check_every: 500  # agent steps between quick checks for stop_at, while training episodes succeed
  deterministic: true
  max_steps: 10_000  # cuts off an episode that has no time limit

checkpoint:
  every: 10_000  # agent steps between saves of last/; 0 saves only when the run ends
  seconds: 60  # the most between those saves, however slow the steps; 0 goes by steps alone
  keep_every: 0  # also keep the policy every so many steps, as checkpoints/step_N/; 0 keeps none

hydra:
  job:
    name: train
  help:
    header: |
      Train a policy. Examples:
        fastwam train env=metaworld env.task=push-v3 algo=sac seed=1
        fastwam train env=gym env.id=CartPole-v1 algo=ppo n_envs=4
        fastwam train env.task=window-close-v3 reward.path=DIR
        fastwam train env.task=MT10 algo=sac
        fastwam train env.task=push-v3 algo=sac reward.signal=success init=BC_RUN
        fastwam train resume=RUN
        fastwam train -m env.task=reach-v3,push-v3 seed=0,1,2
