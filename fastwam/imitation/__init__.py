"""Policies that learn chunks of actions from demonstrations."""

from fastwam.imitation.trainer import BehaviourCloning

__all__ = ["BehaviourCloning"]
