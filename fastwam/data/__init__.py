"""Demonstrations, their statistics, and the normalizers that those define."""

from fastwam.data.episodes import Episode
from fastwam.data.normalizer import LinearNormalizer, SingleFieldLinearNormalizer
from fastwam.data.readers import load_episodes
from fastwam.data.stats_file import load_stats, save_stats

__all__ = [
    "Episode",
    "LinearNormalizer",
    "SingleFieldLinearNormalizer",
    "load_episodes",
    "load_stats",
    "save_stats",
]
