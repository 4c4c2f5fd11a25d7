"""The names under which stored configs and SB3's pickles know our classes."""

import sys
from types import ModuleType
from typing import Any

from fastwam.agents import buffers
from fastwam.agents.sac import FastSAC
from fastwam.policies.sac import FastSACPolicy

PixelSAC = FastSAC


class HindsightSAC(FastSAC):
    """`FastSAC` with hindsight relabelling on."""

    def __init__(self, *args: Any, hindsight_share: float = 0.8, **kwargs: Any) -> None:
        super().__init__(*args, hindsight_share=hindsight_share, **kwargs)


vars(buffers)["KeyedReplayBuffer"] = buffers.NStepBuffer
for _name in ("agents.policy", "agents.pixel_policy", "policies.pixel_sac"):
    _module = sys.modules[f"fastwam.{_name}"] = ModuleType(f"fastwam.{_name}")
    vars(_module).update(FastSACPolicy=FastSACPolicy, PixelSACPolicy=FastSACPolicy)
