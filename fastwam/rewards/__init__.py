"""Rewards learned from videos: the models, their wrappers, and the relabelling buffer."""

from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.fitted import load_reward
from fastwam.rewards.models import DistanceToGoal, GoalClassifier
from fastwam.rewards.wrappers import (
    DistanceToGoalLearnedVisualReward,
    GoalClassifierLearnedVisualReward,
    LearnedVisualReward,
    RewardCamera,
)

__all__ = [
    "DistanceToGoal",
    "DistanceToGoalLearnedVisualReward",
    "GoalClassifier",
    "GoalClassifierLearnedVisualReward",
    "LearnedVisualReward",
    "RelabellingBuffer",
    "RewardCamera",
    "load_reward",
]
