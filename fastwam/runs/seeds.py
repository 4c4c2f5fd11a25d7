"""How one seed decides everything, and how the global generators are kept."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch

# Training episodes take their seeds below this and evaluation episodes above, so they never meet.
_EVALUATION_START = 2**30


class Stream(IntEnum):
    """The independent uses of a run's seed. Stored results depend on these numbers."""

    AGENT = 0
    TRAINING = 1
    EVALUATION = 2
    UPDATE = 3
    REFIT = 4
    RANDOMIZE = 5
    OBSERVATION_NOISE = 6
    ACTION_DELAY = 7
    DAGGER = 8


def derive_seed(seed: int, *path: int) -> int:
    """Return a seed below 2**30 that is independent of any other `path`'s."""
    (word,) = np.random.SeedSequence(seed, spawn_key=path).generate_state(1)
    return int(word) % _EVALUATION_START


def training_episode_seed(seed: int, episode: int) -> int:
    return derive_seed(seed, Stream.TRAINING, episode)


def first_evaluation_seed(seed: int) -> int:
    """Evaluation episode i takes this plus i."""
    return _EVALUATION_START + derive_seed(seed, Stream.EVALUATION) // 2


def is_evaluation_seed(seed: int) -> bool:
    return seed >= _EVALUATION_START


def episode_generator(
    seed: int | None, stream: Stream, previous: np.random.Generator
) -> np.random.Generator:
    """Return a wrapper's generator for an episode. Without a seed, it goes on with the last one."""
    return previous if seed is None else np.random.default_rng(derive_seed(seed, stream))


def generator_states() -> dict[str, Any]:
    """Return the states of Python's, NumPy's and PyTorch's global generators."""
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
    }


def set_generator_states(states: Mapping[str, Any]) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if torch.cuda.is_initialized():  # a resumed run may have fewer GPUs
        torch.cuda.set_rng_state_all(states["cuda"][: torch.cuda.device_count()])


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """Seed the global generators for a block, and afterwards put them back as they were."""
    states = generator_states()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # or this would replace the seed that CUDA is to start with
        torch.cuda.manual_seed_all(seed)
    try:
        yield
    finally:
        set_generator_states(states)
