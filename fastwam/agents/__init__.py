"""The fast SAC, action noise and schedules."""

from fastwam.agents.hindsight import HindsightSAC
from fastwam.agents.noise import create_noise
from fastwam.agents.pixel_sac import PixelSAC
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import AdaptiveSchedule, LinearSchedule

__all__ = [
    "AdaptiveSchedule",
    "FastSAC",
    "HindsightSAC",
    "LinearSchedule",
    "PixelSAC",
    "create_noise",
]
