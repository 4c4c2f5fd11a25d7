"""Statistics, and the normalizers that they define."""

from fastwam.data.normalizer import LinearNormalizer, SingleFieldLinearNormalizer
from fastwam.data.stats_file import load_stats, save_stats

__all__ = ["LinearNormalizer", "SingleFieldLinearNormalizer", "load_stats", "save_stats"]
