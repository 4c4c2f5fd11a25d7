"""Action chunks: the H actions from each step on, padded by repeating the episode's last."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastwam.data.episodes import Arrays, Episode
from fastwam.data.transforms import Transform, apply_transforms
from fastwam.errors import require_count


def action_chunks(episode: Episode, horizon: int, transforms: Sequence[Transform] = ()) -> Arrays:
    """Return (T, H, D) for each key. Chunk t is transformed with the state at step t."""
    require_count("horizon", horizon)
    steps = np.minimum(np.arange(episode.length)[:, None] + np.arange(horizon), episode.length - 1)
    chunks = {key: rows[steps] for key, rows in episode.action.items()}
    return apply_transforms(transforms, chunks, episode.state)


def chunk_positions(
    episodes: Sequence[Episode], horizon: int, transforms: Sequence[Transform] = ()
) -> Iterator[Arrays]:
    """Yield `chunks[:, h]`, (N, D) over all the episodes, for each h, in 1/H of the memory."""
    require_count("horizon", horizon)
    action = pool([episode.action for episode in episodes])
    state = pool([episode.state for episode in episodes]) if transforms else {}
    lengths = [episode.length for episode in episodes]
    last_steps = np.repeat(np.cumsum(lengths) - 1, lengths)
    for position in range(horizon):
        steps = np.minimum(np.arange(len(last_steps)) + position, last_steps)
        chunks = {key: rows[steps, None] for key, rows in action.items()}
        yield {key: x[:, 0] for key, x in apply_transforms(transforms, chunks, state).items()}


def pool(parts: Sequence[Arrays]) -> Arrays:
    """Join episodes' arrays along time, key by key."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
