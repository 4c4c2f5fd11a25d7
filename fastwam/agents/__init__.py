"""The fast SAC, action noise and schedules."""

from fastwam.agents.noise import create_noise
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import AdaptiveSchedule, LinearSchedule

__all__ = ["AdaptiveSchedule", "FastSAC", "LinearSchedule", "create_noise"]
