"""Builds a run that learns from rewards, out of whichever further parts it has."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from fastwam.agents.finite import VecFiniteGuard
from fastwam.agents.repeated_steps import RepeatedStepsCallback
from fastwam.agents.residual import ResidualWrapper
from fastwam.agents.resume import AgentState
from fastwam.agents.reward_terms import RewardTermsCallback
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import ScheduleCallback
from fastwam.agents.settling import SettleCallback
from fastwam.agents.task_weights import TaskWeightsCallback
from fastwam.agents.warm_up import PolicyWarmUpCallback
from fastwam.data.split import EPISODES_FILE, History, episodes_record
from fastwam.data.stats import Stats
from fastwam.envs.batched import BatchedVecEnv
from fastwam.envs.contract import require_fixed_observations
from fastwam.envs.first_of_batch import FirstOfBatch
from fastwam.envs.normalize import (
    ObservationNormalizer,
    capture_normalizer,
    normalize_as,
    restore_normalizer,
)
from fastwam.envs.reward_signal import RewardSignal
from fastwam.envs.spaces import describe_spaces
from fastwam.envs.types import Env, layers_of
from fastwam.errors import InputError
from fastwam.evaluation.evaluator import Evaluator
from fastwam.policies.actors import StepActor
from fastwam.policies.policy import Policy
from fastwam.policies.residual import FrozenPolicy, ResidualActor
from fastwam.policies.stored import stored_stats
from fastwam.runs.seeds import training_episode_seed
from fastwam.training.agents import make_agent, require_envs_own_rewards, require_suitable_agent
from fastwam.training.demonstrations import demonstrations_digest, matched_demonstrations, mix_in
from fastwam.training.env_state import EnvStateCallback
from fastwam.training.envs import EnvFactory
from fastwam.training.layers import build_batch
from fastwam.training.normalizer import (
    given_stats,
    needs_probe,
    normalize,
    probed_stats,
    unit_stats,
)
from fastwam.training.run import Run
from fastwam.training.setup import Setup
from fastwam.training.video_reward import VideoReward
from fastwam.training.warm_start import (
    clip_for_new_env,
    frozen_base,
    require_unclamped_starts,
    require_visible_starts,
    start_from,
)

log = logging.getLogger(__name__)


def build_reinforcement(setup: Setup) -> Run:
    settings, factory = setup.settings, _env_factory(setup)
    parent, tasks = setup.inherited, setup.tasks
    (eval_env, *_), eval_layers = setup.evaluation_envs
    base = None if parent is None else frozen_base(parent, eval_env, factory.name, settings)
    reward = (
        VideoReward(setup, factory, base.spec.execute if base else 1)
        if settings.reward_path
        else None
    )

    envs = _training_envs(setup, factory, base, reward)
    require_suitable_agent(settings, envs)
    episodes = matched_demonstrations(setup, factory, base)
    stats = stored_stats(setup.source) if setup.source else given_stats(settings, episodes)
    space = eval_env.observation_space
    probes = not setup.source and not stats and needs_probe(settings.normalizer, factory, space)
    normalized = _normalized(envs, setup, unit_stats(space) if probes else stats)
    agent = make_agent(settings, normalized, setup.schedules.live)
    policy = partial(_acting, agent, setup, base)

    env_state = EnvStateCallback(envs, agent.get_vec_normalize_env(), may_replay=setup.is_simulator)
    evaluator = _evaluator(setup, factory, env_state)
    if parent is not None and setup.last is None:
        start_from(parent, agent.policy)
    _fit_normalizer(base, agent, setup, evaluator)
    stored = None if episodes is None else mix_in(episodes, agent, setup, base, reward)
    driven = setup.schedules.driven(agent, envs, eval_layers)
    batch = envs.venv if isinstance(envs.venv, BatchedVecEnv) else None
    parts: dict[str, Any] = {  # in the order of restoring, and of being called back
        **({"repeated_steps": RepeatedStepsCallback(batch)} if batch else {}),
        "data": demonstrations_digest(episodes, setup),
        "driven": ScheduleCallback(driven),
        **({} if reward is None else reward.attach(agent, stored)),
        "agent": AgentState(agent),
        "schedules": setup.schedules,
        "envs": env_state,
        "reward_terms": RewardTermsCallback(),
    }
    if tasks:
        parts["task_shares"] = TaskWeightsCallback(factory.tasks, tasks, settings.signal != "none")
    if isinstance(agent, FastSAC) and settings.curriculum.settle_after:
        parts["settling"] = SettleCallback(agent, settings.curriculum.settle_after)
    if isinstance(agent, OffPolicyAlgorithm) and (factory.is_real or parent is not None):
        parts["warm_up"] = PolicyWarmUpCallback(agent)

    setup.check_metrics(evaluator, policy(), may_act=True)
    if probes:  # last, so that a run that is refused has sent no random action
        stats = probed_stats(settings.normalizer, factory, space)
        live, fitted = map(unwrap_vec_normalize, (normalized, _normalized(envs, setup, stats)))
        assert live is not None and fitted is not None
        restore_normalizer(live, capture_normalizer(fitted))
    used = episodes and {EPISODES_FILE: episodes_record(episodes, [], episodes.left_out, History())}
    return Run(
        *(setup, agent, evaluator, policy, stats),
        stateful={name: part for name, part in parts.items() if hasattr(part, "state_dict")},
        callbacks=[part for part in parts.values() if isinstance(part, BaseCallback)],
        sim_steps=lambda: envs.sim_steps,
        scheduled=lambda: {each.name: each.value for each in driven if each.value is not None},
        keeps_best=settings.signal != "none",
        files=used or {},
    )


def _training_envs(
    setup: Setup, factory: EnvFactory, base: FrozenPolicy | None, reward: VideoReward | None
) -> VecFiniteGuard:
    settings = setup.settings
    # A robot is not moved for a check, so its success signal is looked for as training begins.
    patience = settings.eval.max_steps if factory.is_real and setup.last is None else None
    outer = _Outer(base, None if reward is None else reward.wrappers, settings.signal, patience)
    raw = _whole_batch(setup, factory, outer) or factory.training_envs(
        settings.n_envs, settings.subprocess, outer, setup.tasks, settings.curriculum, setup.stop
    )
    return setup.cleanup.enter_context(closing(VecFiniteGuard(raw)))


def _whole_batch(setup: Setup, factory: EnvFactory, outer: "_Outer") -> VecEnv | None:
    """Return a batched simulator's envs as one, unless each needs layers of its own."""
    settings, first = setup.settings, setup.evaluation_envs[0][0]
    if not isinstance(first.unwrapped, FirstOfBatch) or factory.is_real:
        return None
    if factory.env["wrappers"] or setup.tasks or outer(first, 0) is not first:
        log.info("The envs step one by one, as they have wrappers, tasks or rewards of their own.")
        return None
    # A resumed run begins new episodes, which must not be its first ones again.
    seed = training_episode_seed(settings.seed, setup.last.manifest["step"] if setup.last else 0)
    count = settings.n_envs if settings.n_envs > 1 else factory.simulator.get("num_envs", 1)
    envs = BatchedVecEnv(
        build_batch(factory.simulator, count, seed), seed, factory.env.get("success")
    )
    if settings.n_envs not in (1, envs.num_envs):
        envs.close()
        raise InputError(
            f"n_envs={settings.n_envs}, but env._target_ gave {envs.num_envs} envs. It needs an "
            "argument num_envs."
        )
    return envs


def _evaluator(setup: Setup, factory: EnvFactory, env_state: EnvStateCallback) -> Evaluator:
    """With `reward.signal=none`, the env has no say in when the run stops."""
    signal = setup.settings.signal
    on_reset = env_state.interrupt if factory.is_real else lambda: None  # they share the one env
    evaluator = setup.evaluator(signal != "none", on_reset)
    evaluator.needs_success = "reward.signal=success" if signal == "success" else None
    return evaluator


def _env_factory(setup: Setup) -> EnvFactory:
    """Return the run's envs, or refuse settings that RL cannot go with."""
    settings, factory = setup.settings, setup.factory
    if factory is None:
        raise InputError("env=none is for imitation, such as algo=flow. RL needs a simulator.")
    if settings.limits.are_set:
        raise InputError("RL trains within the env's bounds. Set limits when you serve or export.")
    if settings.data.history > 1 or settings.data.by_task:
        raise InputError("data.history and data.by_task are for imitation. RL has frame_stack.")
    if settings.algo.get("hindsight_share"):
        require_envs_own_rewards(settings)
    if factory.is_real and (settings.n_envs > 1 or settings.subprocess):
        raise InputError("env.real=true opens one env, so it needs n_envs=1 and subprocess=false.")
    trained_on = setup.evaluation_envs[0][0]
    if factory.env["wrappers"] != factory.env["eval_wrappers"]:
        with closing(factory.without_recorders().stack("wrappers")[0]) as trained_on:
            ours, theirs = map(describe_spaces, (trained_on, setup.evaluation_envs[0][0]))
        if ours != theirs:
            raise InputError(f"env.wrappers gives {ours}, but env.eval_wrappers gives {theirs}.")
    if setup.last is None:
        require_fixed_observations(trained_on)
        rescales = any(isinstance(layer, NormalizeReward) for layer in layers_of(trained_on))
        if rescales and settings.data.paths and settings.signal == "env":
            raise InputError(
                "Demonstrations hold the env's own rewards, so remove NormalizeReward."
            )
    return factory


@dataclass(frozen=True)
class _Outer:
    """The layers between a task's own wrappers and the agent."""

    base: FrozenPolicy | None
    learned_rewards: Mapping[int, Callable[[Env], Env]] | None
    signal: str
    patience: int | None

    def __call__(self, env: Env, task: int) -> Env:
        if self.base is not None:
            env = ResidualWrapper(env, self.base, task)
        if self.learned_rewards is not None:
            env = self.learned_rewards[task](env)
        adds = self.learned_rewards is not None
        is_as_given = self.signal == ("none" if adds else "env")
        return env if is_as_given else RewardSignal(env, self.signal, adds, self.patience)


def _normalized(envs: VecEnv, setup: Setup, stats: Stats | None) -> VecEnv:
    settings, parent = setup.settings, setup.inherited
    channels_first = BaseAlgorithm._wrap_env(envs)  # for images, and before the normalizer
    gamma = settings.algo.get("gamma", 0.99)
    if parent is None:
        return normalize(channels_first, settings.normalizer, stats, gamma)
    # A frozen policy normalises what its agent sees.
    kept = getattr(parent.actor, "normalizer", ObservationNormalizer({}))
    return normalize_as(channels_first, kept, gamma if settings.normalizer.rewards else None)


def _fit_normalizer(
    base: FrozenPolicy | None, agent: BaseAlgorithm, setup: Setup, evaluator: Evaluator
) -> None:
    """Keep statistics from a parent or a file from hiding a part of this env's state."""
    parent, live, is_new = setup.inherited, agent.get_vec_normalize_env(), setup.last is None
    with setup.checking():
        if base is not None and is_new:
            require_visible_starts(base, setup)
        elif live is not None and parent is not None and isinstance(parent.actor, StepActor):
            kept = parent.actor.normalizer.clip
            live.clip_obs = clip_for_new_env(parent, setup, evaluator.runners) if is_new else kept
        elif (
            is_new
            and setup.settings.normalizer.stats
            and not setup.settings.data.allows("clamping")
        ):
            require_unclamped_starts(ObservationNormalizer.of(live), setup)


def _acting(model: BaseAlgorithm, setup: Setup, base: FrozenPolicy | None) -> Policy:
    """Return the model's policy, with the normalizer as it is now."""
    actor = StepActor(model.policy, ObservationNormalizer.of(model.get_vec_normalize_env()))
    if base is not None:
        spec = replace(base.spec, horizon=base.spec.execute, rate=setup.rate)
        return Policy.of(spec, ResidualActor(base.on(actor.device), actor))
    spec = actor.spec(setup.evaluation_envs[0][0].observation_space)
    return Policy.of(replace(spec, rate=setup.rate, tasks=tuple(setup.tasks)), actor)
