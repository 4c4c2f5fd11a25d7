"""Builds a run that learns from demonstrations alone."""

import logging
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from fastwam.agents.adapter import Sb3Agent
from fastwam.config.nodes import build
from fastwam.data.normalizer import CLAMP
from fastwam.errors import InputError
from fastwam.evaluation.evaluator import Evaluator
from fastwam.evaluation.held_out import HeldOut
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.policies.codec import Codec
from fastwam.policies.stored import stored_stats, stored_tokenizer
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.training.agents import check_numbers
from fastwam.training.data import DataDigest, split_episodes
from fastwam.training.layout import LAYOUT_KEYS, data_spaces, imitation_stats, make_layout
from fastwam.training.matching import matched_data
from fastwam.training.parts import Parts, Setup, Stateful
from fastwam.training.tokenizer import make_tokenizer

log = logging.getLogger(__name__)


def build_imitation(setup: Setup) -> Parts:
    settings, episodes, last = setup.settings, setup.demonstrations, setup.last
    if settings.reward_path:
        raise InputError("reward.path is set, but imitation takes no reward.")
    if episodes is None:
        raise InputError("data.path= is required for imitation.")
    if settings.noise["type"] != "none":
        raise InputError(f"noise={settings.noise['type']} is set, but imitation takes no noise.")
    check_numbers(settings.algo)
    layout = make_layout(settings, episodes)

    evaluator: Evaluator | HeldOut
    if setup.recipe is None:
        fitting, held = split_episodes(episodes)
        spaces, evaluator = data_spaces(layout), HeldOut(held)
    else:
        env = setup.cleanup.enter_context(closing(setup.recipe.evaluation_env()))
        episodes = matched_data(episodes, settings.data, setup.recipe, env, layout.cameras)
        fitting, held = list(episodes), []
        spaces, evaluator = (env.observation_space, env.action_space), setup.evaluator(env)

    codec = Codec(
        layout, stored_stats(last) if last else imitation_stats(settings, layout, fitting)
    )
    samples = codec.samples(fitting)
    clamped = np.flatnonzero((samples.chunks.abs() == CLAMP).any(0).any(0)).tolist()
    if clamped and layout.mode is not None:
        log.warning(
            "The normalizer clamps some actions in dimensions %s, so the policy can never give "
            "them. Exact statistics with normalizer.cover_actions=true avoid that.",
            clamped,
        )
    tokenizer = stored_tokenizer(last) if last else None
    if last is None and settings.algo["transformer"] is not None:
        tokenizer = make_tokenizer(settings.tokenizer, samples.chunks.numpy())

    own = {key: value for key, value in settings.algo.items() if key not in LAYOUT_KEYS}
    live: dict[str, Any] = {
        "seed": derive_seed(settings.seed, Stream.AGENT),
        **setup.schedules.live,
    }
    model = build("algo", own, codec, *spaces, tokenizer, device=settings.device, **live)
    model.set_samples(samples)
    log.info("Fitting %d of %d episodes.", len(fitting), len(episodes))

    agent = _Imitator(model)
    frames = [samples.frames.numpy(), *(e.frames[key] for e in held for key in layout.cameras)]
    stateful: dict[str, Stateful] = {
        "data": DataDigest(settings.data, episodes, frames),
        "agent": agent,
        "schedules": setup.schedules,
    }
    return Parts(setup, agent, evaluator, lambda: model.actor, codec.stats, stateful)


class _Imitator(Sb3Agent):
    """Takes gradient steps, after any of which the state can be saved."""

    model: BehaviourCloning
    lookahead = 0

    def train(self, total: int) -> Generator[bool, None, None]:
        yield True
        while self.model.num_timesteps < total and not self._stopping:
            self.model.step(total)
            yield True
