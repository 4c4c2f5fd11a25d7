"""Builds a run that learns from rewards, out of whichever further parts it has."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from gymnasium.wrappers import NormalizeReward
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from fastwam.agents.adapter import Sb3Agent
from fastwam.agents.guard import VecFiniteGuard
from fastwam.agents.hindsight import HindsightSAC
from fastwam.agents.residual import ShiftedChunks
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import ScheduleCallback
from fastwam.agents.task_shares import TaskShares
from fastwam.config.settings import TrainSettings
from fastwam.data.episodes import Demonstrations
from fastwam.data.stats import Stats
from fastwam.envs.contract import require_fixed_observations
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
from fastwam.policies.actors import ChunkActor, StepActor
from fastwam.policies.policy import Policy
from fastwam.policies.residual import Base, ResidualActor
from fastwam.policies.sac import FastSACPolicy
from fastwam.policies.stored import stored_stats
from fastwam.rewards.demonstrations import with_reward_frames
from fastwam.training.agents import Traits, make_agent, require_suitable_agent
from fastwam.training.data import DataDigest
from fastwam.training.demonstrations import mix_in
from fastwam.training.env_state import EnvState
from fastwam.training.envs import EnvRecipe
from fastwam.training.matching import matched_data
from fastwam.training.normalizer import (
    given_stats,
    needs_probe,
    normalize,
    probed_stats,
    unit_stats,
)
from fastwam.training.parts import Parts, Setup, Stateful
from fastwam.training.video_reward import VideoReward
from fastwam.training.warm_start import (
    clip_for_new_env,
    frozen_base,
    load_weights,
    require_same_spaces,
    require_visible_starts,
    start_without_shift,
)


def build_reinforcement(setup: Setup) -> Parts:
    settings, recipe, episodes = setup.settings, _recipe(setup), setup.demonstrations
    eval_envs, eval_layers = setup.evaluation_envs
    parent, tasks, base = setup.inherited, setup.tasks, None
    if parent is not None:
        require_same_spaces(parent, eval_envs[0], recipe.name)
        base = frozen_base(parent, eval_envs[0], settings)
    chunk = 1 if base is None else base.spec.execute
    reward = VideoReward(setup, recipe, chunk) if settings.reward_path else None
    is_judged = settings.signal != "none"  # or else the env has no say, not even in `best/`

    # A robot is not moved for a check, so its success signal is looked for as training begins.
    patience = settings.eval.max_steps if recipe.is_real and setup.last is None else None
    outer = _Outer(base, None if reward is None else reward.wrapper, settings.signal, patience)
    raw = recipe.training_envs(settings.n_envs, settings.subprocess, outer, tasks, setup.stop)
    envs = setup.cleanup.enter_context(closing(VecFiniteGuard(raw)))
    require_suitable_agent(settings, envs)
    evaluator = setup.evaluator(may_stop=is_judged)
    evaluator.needs_success = "reward.signal=success" if settings.signal == "success" else None
    if episodes is not None:
        uses_rewards = settings.signal == "env"
        episodes = matched_data(episodes, settings.data, recipe, eval_envs[0], (), uses_rewards)

    space = eval_envs[0].observation_space
    stats = stored_stats(setup.source) if setup.source else given_stats(settings, episodes)
    probes = not setup.source and not stats and needs_probe(settings.normalizer, recipe, space)
    normalized = _normalized(envs, setup, unit_stats(space) if probes else stats)
    model = make_agent(settings, normalized, setup.schedules.live)
    env_state = EnvState(envs, model.get_vec_normalize_env(), may_replay=setup.is_simulator)
    driven = setup.schedules.driven(model, envs, eval_layers)
    agent = Sb3Agent(model, [ScheduleCallback(driven), env_state])
    if recipe.is_real:
        _without_random_actions(agent)
    if parent is not None:
        _start_from(parent, agent, is_new=setup.last is None)
        _fit_normalizer(parent, base, model, setup, evaluator)
    shown = None
    if episodes is not None:
        framed = episodes if reward is None else with_reward_frames(episodes, reward.reward.spec)
        shown = mix_in(framed, model, settings, base, tasks)

    stateful: dict[str, Stateful] = {
        "data": DataDigest(settings.data, episodes, _further_data(episodes, settings, tasks)),
        **({} if reward is None else reward.attach(agent, shown)),
        "agent": agent,
        "schedules": setup.schedules,
        "envs": env_state,
    }
    if tasks:
        stateful["task_shares"] = shares = TaskShares(recipe.tasks, tasks)
        agent.callbacks.append(shares)

    parts = Parts(
        *(setup, agent, evaluator, partial(_acting, model, setup, base), stats, stateful),
        sim_steps=lambda: envs.sim_steps,
        scheduled=lambda: {each.name: each.value for each in driven if each.value is not None},
        scores_choose=is_judged,
    )
    if recipe.is_real:  # evaluation shares the one env
        setup.on_evaluation_reset = env_state.interrupt
    if probes:  # last, so that a run that is refused has sent no random action
        parts.stats = probed_stats(settings.normalizer, recipe, space)
        live, fitted = map(
            unwrap_vec_normalize, (normalized, _normalized(envs, setup, parts.stats))
        )
        assert live is not None and fitted is not None
        restore_normalizer(live, capture_normalizer(fitted))
    return parts


def _recipe(setup: Setup) -> EnvRecipe:
    """Return the run's envs, or refuse settings that RL cannot go with."""
    settings, recipe = setup.settings, setup.recipe
    if recipe is None:
        raise InputError("env=none is for imitation, such as algo=flow. RL needs a simulator.")
    if settings.limits.are_set:
        raise InputError("RL trains within the env's bounds. Set limits when you serve or export.")
    if settings.data.history > 1 or settings.data.by_task:
        raise InputError("data.history and data.by_task are for imitation. RL has frame_stack.")
    if settings.reward_path and setup.tasks:
        raise InputError("A reward from video serves one task, but this run's policy has several.")
    is_replaced = settings.reward_path or settings.signal != "env"
    if is_replaced and issubclass(Traits.of(settings.algo).algorithm, HindsightSAC):
        raise InputError("Hindsight takes its rewards from the env's compute_reward alone.")
    if recipe.is_real and (settings.n_envs > 1 or settings.subprocess):
        raise InputError("env.real=true opens one env, so it needs n_envs=1 and subprocess=false.")
    trained_on = setup.evaluation_envs[0][0]
    if recipe.env["wrappers"] != recipe.env["eval_wrappers"]:
        with closing(recipe.without_filming().stack("wrappers")[0]) as trained_on:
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
    return recipe


@dataclass(frozen=True)
class _Outer:
    """The layers between a task's own wrappers and the agent."""

    base: Base | None
    learned_reward: Callable[[Env], Env] | None
    signal: str
    patience: int | None

    def __call__(self, env: Env, task: int) -> Env:
        if self.base is not None:
            env = ShiftedChunks(env, self.base, task)
        if self.learned_reward is not None:
            env = self.learned_reward(env)
        is_as_given = self.signal == ("env" if self.learned_reward is None else "none")
        adds = self.learned_reward is not None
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
    parent: Policy, base: Base | None, model: BaseAlgorithm, setup: Setup, evaluator: Evaluator
) -> None:
    """Keep the parent's normalizer from hiding a part of the new env's state."""
    with setup.checking():
        if base is not None and setup.last is None:
            require_visible_starts(base, setup)
        elif isinstance(parent.actor, StepActor) and (live := model.get_vec_normalize_env()):
            is_new, kept = setup.last is None, parent.actor.normalizer.clip
            live.clip_obs = clip_for_new_env(parent, setup, evaluator.players) if is_new else kept


def _without_random_actions(agent: Sb3Agent) -> None:
    """Leave the policy's own noise as the only exploration."""
    agent.skip_random_start()
    if isinstance(agent.model, FastSAC):
        agent.model.hold_rate = 0.0


def _start_from(parent: Policy, agent: Sb3Agent, is_new: bool) -> None:
    agent.skip_random_start()
    network = agent.model.policy
    if not is_new:
        return
    if isinstance(parent.actor, ChunkActor):
        assert isinstance(network, FastSACPolicy)
        start_without_shift(network)
    else:
        load_weights(network, parent.actor.network)
    if isinstance(network, FastSACPolicy):
        network.head.forget()  # the new run's rewards may be on another scale


def _further_data(
    episodes: Demonstrations | None, settings: TrainSettings, tasks: Sequence[str]
) -> Iterator[bytes]:
    for episode in episodes or ():
        yield str(episode.task).encode() if tasks else b""
        if settings.signal == "success" and episode.successes is not None:
            yield episode.successes.tobytes()


def _acting(model: BaseAlgorithm, setup: Setup, base: Base | None) -> Policy:
    """Return the model's policy, with the normalizer as it is now."""
    actor = StepActor(model.policy, ObservationNormalizer.of(model.get_vec_normalize_env()))
    if base is not None:
        spec = replace(base.spec, horizon=base.spec.execute, rate=setup.rate)
        return Policy.of(spec, ResidualActor(base.on(actor.device), actor))
    spec = actor.spec(setup.evaluation_envs[0][0].observation_space)
    return Policy.of(replace(spec, rate=setup.rate, tasks=tuple(setup.tasks)), actor)
