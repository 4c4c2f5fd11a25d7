"""The robot's side of a policy. It needs NumPy alone, and msgpack and websockets for a server.

The LeRobot plugin ships a copy of this package, so its imports are relative and never leave it.
"""

from .connections import connect
from .loop import control
from .planner import Planner

__all__ = ["Planner", "connect", "control"]
