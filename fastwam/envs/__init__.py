"""Simulator adapters and the wrappers that stack on them."""

from fastwam.envs.dmc import DMControlEnv
from fastwam.envs.envpool import EnvPoolEnv
from fastwam.envs.gym import GymEnv
from fastwam.envs.imperfections import ActionDelay, ObservationNoise
from fastwam.envs.metaworld import MetaWorldEnv
from fastwam.envs.metrics import ActionSize, ActionSmoothness, InfoMetric, MetricWrapper
from fastwam.envs.monitor import EpisodeMonitor
from fastwam.envs.pixels import ArmState, CameraObservation
from fastwam.envs.pusht import PushTEnv
from fastwam.envs.randomize import Randomize
from fastwam.envs.robosuite import RobosuiteEnv
from fastwam.envs.tile import TileVecEnv
from fastwam.envs.video import LiveView, RenderWrapper, VideoRecorder
from fastwam.envs.wrappers import (
    ActionRepeat,
    EnforceMaxPathLength,
    FrameStack,
    RewardScale,
    TerminateOnSuccess,
)

__all__ = [
    "ActionDelay",
    "ActionRepeat",
    "ActionSize",
    "ActionSmoothness",
    "ArmState",
    "CameraObservation",
    "DMControlEnv",
    "EnforceMaxPathLength",
    "EnvPoolEnv",
    "EpisodeMonitor",
    "FrameStack",
    "GymEnv",
    "InfoMetric",
    "LiveView",
    "MetaWorldEnv",
    "MetricWrapper",
    "ObservationNoise",
    "PushTEnv",
    "Randomize",
    "RenderWrapper",
    "RewardScale",
    "RobosuiteEnv",
    "TerminateOnSuccess",
    "TileVecEnv",
    "VideoRecorder",
]
