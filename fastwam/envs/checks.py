"""Finds the faults of an env that would spoil a run without a word."""

import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from fastwam.envs.monitor import EpisodeStats
from fastwam.envs.success import SuccessSignal
from fastwam.envs.types import Env
from fastwam.runs.seeds import own_randomness

_COMPARED_STEPS = 50
_KEPT_STEPS = 1000  # of observations, which may be frames


class Finding(NamedTuple):
    topic: str
    verdict: Literal["ok", "warning", "FAILED"]
    text: str


@dataclass
class _Trial:
    """One episode of random actions, or its first part."""

    observations: list[Any]
    rewards: list[float] = field(default_factory=list)
    stats: EpisodeStats = field(default_factory=EpisodeStats)
    terminated: bool = False
    truncated: bool = False
    reset_seconds: float = 0.0
    step_seconds: float = 0.0


def check_env(env: Env, max_steps: int) -> Iterator[Finding]:
    """Play a few random episodes on `env`, the first of them to its end or to `max_steps`."""
    _play(env, seed=2, steps=1)  # the first frame and the first step are slow
    whole = _play(env, seed=0, steps=max_steps)
    other = _play(env, seed=1, steps=_COMPARED_STEPS)
    again = _play(env, seed=0, steps=_COMPARED_STEPS, global_seed=1)
    yield _values(env.observation_space, whole)
    yield _seeding(env.observation_space, whole, again, other)
    yield _ending(whole)
    yield _success(whole)
    rate = len(whole.rewards) / whole.step_seconds
    text = f"{rate:,.0f} agent steps a second; a reset takes {1000 * whole.reset_seconds:.1f} ms"
    yield Finding("Speed", "ok", text)


def check_hardware(env: Env) -> Iterator[Finding]:
    """Check what one reset shows. No action is sent."""
    trial = _play(env, seed=0, steps=0)
    yield _values(env.observation_space, trial)
    yield Finding("Motion", "ok", "no action is sent under env.real=true, so steps are unchecked")


def _play(env: Env, seed: int, steps: int, global_seed: int = 0) -> _Trial:
    env.action_space.seed(0)
    with own_randomness(global_seed):
        started = time.perf_counter()
        trial = _Trial([deepcopy(env.reset(seed=seed)[0])])
        trial.reset_seconds = time.perf_counter() - started
        while len(trial.rewards) < steps and not (trial.terminated or trial.truncated):
            action = env.action_space.sample()
            started = time.perf_counter()
            obs, reward, trial.terminated, trial.truncated, info = env.step(action)
            trial.step_seconds += time.perf_counter() - started
            if len(trial.observations) <= _KEPT_STEPS:
                trial.observations.append(deepcopy(obs))
            trial.rewards.append(float(reward))
            trial.stats.add(reward, info, SuccessSignal())
    return trial


def _values(space: spaces.Space[Any], trial: _Trial) -> Finding:
    topic = "Values"
    if not np.isfinite(trial.rewards).all():
        step = int(np.argmin(np.isfinite(trial.rewards))) + 1
        return Finding(topic, "FAILED", f"the reward is NaN or infinite at step {step}")
    for step, obs in enumerate(trial.observations):
        flat = np.asarray(spaces.flatten(space, obs))
        if flat.size != spaces.flatdim(space) or not np.isfinite(flat).all():
            problem = "is NaN, infinite or not of the declared shape"
            return Finding(topic, "FAILED", f"the observation {problem} at step {step}")
    for step, obs in enumerate(trial.observations):
        if obs not in space:
            problem = "is outside the declared bounds, or of another dtype,"
            return Finding(topic, "warning", f"the observation {problem} at step {step}")
    text = "observations are in their space"
    if trial.rewards:
        text += f"; rewards {min(trial.rewards):.3g} to {max(trial.rewards):.3g}"
    return Finding(topic, "ok", text)


def _seeding(space: spaces.Space[Any], first: _Trial, again: _Trial, other: _Trial) -> Finding:
    def first_difference(trial: _Trial) -> int | None:
        rows = (zip(t.observations, [0.0, *t.rewards]) for t in (first, trial))  # noqa: B905
        for step, pair in enumerate(zip(*rows, strict=False)):
            ours, theirs = (np.append(spaces.flatten(space, obs), r) for obs, r in pair)  # type: ignore[arg-type]
            if not np.array_equal(ours, theirs, equal_nan=True):
                return step
        return None

    if (step := first_difference(again)) is not None:
        cause = "Draw from self.np_random, and restore all state in reset"
        return Finding("Seeding", "FAILED", f"one seed's episodes differ at step {step}. {cause}")
    if first_difference(other) is None:
        return Finding("Seeding", "warning", "two seeds give the same episode")
    return Finding("Seeding", "ok", "a seed repeats its episode, and another seed differs")


def _ending(trial: _Trial) -> Finding:
    steps = len(trial.rewards)
    if not (trial.terminated or trial.truncated):
        advice = "Add time_limit to env.wrappers"
        return Finding("Ending", "warning", f"an episode goes on past {steps:,} steps. {advice}")
    kind = "terminated" if trial.terminated else "truncated"
    return Finding("Ending", "ok", f"a random episode is {kind} after {steps:,} steps")


def _success(trial: _Trial) -> Finding:
    if trial.stats.success_any is None:
        return Finding("Success", "warning", "there is no signal, so runs report only the return")
    if trial.stats.success_final:
        return Finding("Success", "warning", "random actions end in success")
    return Finding("Success", "ok", "there is a signal, and random actions end without it")
