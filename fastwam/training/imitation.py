"""Builds a run that learns from demonstrations alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fastwam.agents.resume import AgentState
from fastwam.config.nodes import build
from fastwam.config.settings import TrainSettings
from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.frame_cache import frames_digest, with_scaled_frames
from fastwam.data.rotation_jumps import require_continuous
from fastwam.data.split import EPISODES_FILE, History, episodes_record, hold_out
from fastwam.data.tasks import find_task
from fastwam.errors import InputError
from fastwam.evaluation.evaluator import Evaluator
from fastwam.evaluation.held_out import HeldOutEvaluator
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.policies.actors import ChunkActor
from fastwam.policies.chunk_network import takes_tokens
from fastwam.policies.layout import Layout
from fastwam.policies.preprocessor import LazySamples, Preprocessor
from fastwam.policies.stored import network_parts, stored_stats, stored_tokenizer
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.tokenizer import WaveletActionProcessor
from fastwam.training.agents import check_numbers
from fastwam.training.clamping import covering_stats
from fastwam.training.data import DataDigest, make_transforms
from fastwam.training.fine_tuning import (
    conformed_to_parent,
    emphasis_on_corrections,
    with_wider_ranges,
)
from fastwam.training.held_out import earlier_history, require_held_out
from fastwam.training.layout import (
    LAYOUT_KEYS,
    fitted_preprocessor,
    imitation_stats,
    make_layout,
    observed_space,
)
from fastwam.training.limits import action_limits, limited_policy
from fastwam.training.matching import matched_data
from fastwam.training.run import Run, Stateful
from fastwam.training.setup import Setup
from fastwam.training.tokenizer import make_tokenizer
from fastwam.training.warm_start import load_weights

log = logging.getLogger(__name__)

_TOKENIZER_VALUES = 10_000_000  # the most that it is fitted to, from evenly spaced chunks


def build_imitation(setup: Setup) -> Run:
    settings, episodes, source = setup.settings, _demonstrations(setup), setup.source
    parent, env_tasks = setup.inherited, setup.factory.tasks if setup.factory else []
    inherited = (
        parent.actor.preprocessor if parent and isinstance(parent.actor, ChunkActor) else None
    )
    if parent is None or inherited is None:
        layout = make_layout(settings, episodes, env_tasks)
    else:
        layout = inherited.layout
        episodes = conformed_to_parent(episodes, layout, parent.spec.rate, settings.data)
    for name in env_tasks if layout.tasks else ():
        _require_task(name, layout)
    if not settings.data.allows("jumps"):
        require_continuous(episodes, make_transforms(settings.data))

    evaluator: Evaluator | HeldOutEvaluator
    sides: tuple[Any, Any]
    history = History() if source is None else earlier_history(source, setup.last is not None)
    if setup.factory is None:
        recorded, held = hold_out(episodes, by_task=bool(layout.tasks), before=history)
        if settings.eval.every:
            require_held_out(held, history)
        fitting, held = _with_frames(recorded, layout), _with_frames(held, layout)
        evaluator = HeldOutEvaluator(held, layout)
        sides = observed_space(layout), action_limits(fitting, settings.limits.margin, parent)
    else:
        env = setup.evaluation_envs[0][0]
        episodes = matched_data(episodes, settings.data, setup.factory, env, layout.cameras)
        evaluator, sides = setup.evaluator(), (env.observation_space, env.action_space)
        recorded, fitting, held = list(episodes), _with_frames(episodes, layout), []
        if settings.data.previous_action:
            fitting, layout = _with_first_action(fitting, layout)

    if inherited is None:
        stats = stored_stats(source) if source else imitation_stats(settings, layout, fitting)
    else:
        stats, layout = inherited.stats, with_wider_ranges(layout, fitting)
    if setup.last is None:
        stats = covering_stats(Preprocessor(layout, stats), fitting, settings)
    preprocessor = (
        Preprocessor(layout, stats) if inherited else fitted_preprocessor(layout, stats, fitting)
    )
    samples = LazySamples(preprocessor, fitting)
    tokenizer = stored_tokenizer(source) if source else _new_tokenizer(settings, samples)
    model = make_model(setup, preprocessor, sides, tokenizer)
    model.set_samples(samples, emphasis_on_corrections(fitting))
    log.info("Fitting %d of %d episodes.", len(fitting), len(episodes))

    policy = limited_policy(model.actor, setup, recorded)
    if isinstance(evaluator, Evaluator):
        setup.check_metrics(evaluator, policy, may_act=parent is not None)
    elif setup.schedules.adaptive:
        raise InputError("An adaptive schedule follows evaluation in an env, but env=none.")
    frames = [frames_digest(e, key) for e in (*fitting, *held) for key in layout.cameras]
    tasks = [str(episode.task).encode() for episode in episodes if layout.tasks]
    stateful: dict[str, Stateful] = {
        "data": DataDigest(settings.data, episodes, [*frames, *tasks]),
        "agent": AgentState(model),
        "schedules": setup.schedules,
    }
    files = {EPISODES_FILE: episodes_record(fitting, held, episodes.left_out, history)}
    return Run(setup, model, evaluator, lambda: policy, preprocessor.stats, stateful, files=files)


def _demonstrations(setup: Setup) -> Demonstrations:
    settings = setup.settings
    if settings.reward_path or settings.signal != "env":
        key = "reward.path" if settings.reward_path else "reward.signal"
        raise InputError(f"{key} is set, but imitation takes no reward.")
    if (episodes := setup.demonstrations) is None:
        raise InputError("data.path= is required for imitation.")
    if settings.noise["type"] != "none":
        raise InputError(f"noise={settings.noise['type']} is set, but imitation takes no noise.")
    check_numbers(settings.algo)
    return episodes


def _with_frames(episodes: Sequence[Episode], layout: Layout) -> list[Episode]:
    return with_scaled_frames(episodes, layout.cameras, layout.resolution)


def _require_task(name: str, layout: Layout) -> None:
    try:
        find_task(name, layout.tasks)
    except InputError as error:
        raise InputError(f"The env's task has no demonstrations. {error}") from error


def _with_first_action(episodes: list[Episode], layout: Layout) -> tuple[list[Episode], Layout]:
    """An env gives no action before an episode's first, so their mean stands in for one."""
    first = {key: np.mean([e.action[key][0] for e in episodes], axis=0) for key in layout.action}
    listed = layout.first_action or {key: values.tolist() for key, values in first.items()}
    first = {key: np.array(values, first[key].dtype) for key, values in listed.items()}
    return [e.with_previous_action(first) for e in episodes], replace(layout, first_action=listed)


def _new_tokenizer(settings: TrainSettings, samples: LazySamples) -> WaveletActionProcessor | None:
    if not takes_tokens(network_parts(settings.algo).get("head")):
        return None
    most = _TOKENIZER_VALUES // torch.numel(samples.chunks(np.arange(1)))
    return make_tokenizer(settings.tokenizer, samples.chunks(samples.steps.spaced(most)).numpy())


def make_model(
    setup: Setup,
    preprocessor: Preprocessor,
    sides: tuple[Any, Any],
    tokenizer: WaveletActionProcessor | None,
) -> BehaviourCloning:
    settings = setup.settings
    own = {key: value for key, value in settings.algo.items() if key not in LAYOUT_KEYS}
    live = {**setup.schedules.live, **network_parts(settings.algo), "device": settings.device}
    seed = derive_seed(settings.seed, Stream.AGENT)
    model: BehaviourCloning = build("algo", own, preprocessor, *sides, tokenizer, seed=seed, **live)
    if setup.source is None:
        model.load_pretrained()
    elif setup.inherited is not None:
        for network in (model.learner, model.policy):
            load_weights(network, setup.inherited.actor.network)
    return model
