"""Policies that learn chunks of actions from demonstrations."""

from fastwam.imitation.distillation import Distillation
from fastwam.imitation.trainer import BehaviourCloning
from fastwam.nn.encoders import KeypointEncoder, SmallEncoder
from fastwam.nn.pretrained import ResNetEncoder
from fastwam.policies.heads import FlowHead, Head, RegressionHead
from fastwam.policies.token_head import TokenHead

__all__ = [
    "BehaviourCloning",
    "Distillation",
    "FlowHead",
    "Head",
    "KeypointEncoder",
    "RegressionHead",
    "ResNetEncoder",
    "SmallEncoder",
    "TokenHead",
]
