"""From the `tokenizer` config to a processor, and from episodes to the chunks that it takes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from fastwam.config.data import TokenizerSettings
from fastwam.data.chunks import action_chunks, pool
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.transforms import Transform
from fastwam.errors import InputError
from fastwam.tokenizer import WaveletActionProcessor
from fastwam.training.data import select_rows


def make_tokenizer(settings: TokenizerSettings, chunks: np.ndarray) -> WaveletActionProcessor:
    """Fit a tokenizer to normalised (B, T, D) chunks, or load the one that is to take them."""
    if settings.path is None:
        options = {name: value for name, value in asdict(settings).items() if name != "path"}
        try:
            return WaveletActionProcessor.fit(chunks, **options)
        except InputError as error:
            raise InputError(f"tokenizer: {error}") from error
    processor = WaveletActionProcessor.from_pretrained(Path(settings.path).expanduser())
    if (shape := (processor.time_horizon, processor.action_dim)) != chunks.shape[1:]:
        raise InputError(
            f"tokenizer.path={settings.path} is for chunks of shape {shape}, "
            f"but data.horizon and the data's actions give {chunks.shape[1:]}."
        )
    return processor


def spaced_chunks(
    episodes: Sequence[Episode], horizon: int, transforms: Sequence[Transform], most: int
) -> tuple[Arrays, Arrays]:
    """Return up to `most` evenly spaced chunks, (B, T, D) by key, and their (B, D) states."""
    total = sum(episode.length for episode in episodes)
    chosen = np.zeros(total, dtype=bool)
    chosen[np.linspace(0, total - 1, min(most, total)).astype(int)] = True
    masks = np.split(chosen, np.cumsum([episode.length for episode in episodes])[:-1])
    actions, states = [], []
    for episode, mask in zip(episodes, masks, strict=True):
        actions.append(select_rows(action_chunks(episode, horizon, transforms), mask))
        states.append(select_rows(episode.state, mask))
    return pool(actions), pool(states)
