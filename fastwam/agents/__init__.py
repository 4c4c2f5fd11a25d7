"""The fast SAC, action noise and schedules."""

from fastwam.agents.noise import create_noise
from fastwam.agents.released import HindsightSAC, PixelSAC
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import AdaptiveSchedule, LinearSchedule
from fastwam.agents.update import Batch

__all__ = [
    "AdaptiveSchedule",
    "Batch",
    "FastSAC",
    "HindsightSAC",
    "LinearSchedule",
    "PixelSAC",
    "create_noise",
]
