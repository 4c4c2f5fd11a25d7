"""A LeRobot policy whose actions come from `fastwam serve`."""

import math
from typing import Any, NoReturn, Self

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import PreTrainedPolicy
from lerobot.utils.constants import ACTION

from .configuration_fastwam_remote import FastwamRemoteConfig
from .control import Planner
from .control.connections import Client
from .control.loop import Pacer

_USUAL_RATE = 30.0  # LeRobot's, for a policy that does not know its own


class FastwamRemotePolicy(PreTrainedPolicy):
    """Asks for each chunk ahead of time, while LeRobot's loop takes one action at a step."""

    config_class = FastwamRemoteConfig
    name = "fastwam_remote"

    def __init__(self, config: FastwamRemoteConfig) -> None:
        super().__init__(config)
        self._client = Client(config.address)
        spec = self._client.spec
        config.action_feature_names = spec["action"]["names"]
        config.input_features = {
            key: PolicyFeature(FeatureType.VISUAL, (3, *spec["inputs"][key]["shape"][-3:-1]))
            for key in spec["cameras"]
        }
        config.output_features = {
            ACTION: PolicyFeature(FeatureType.ACTION, (spec["action"]["size"],))
        }
        self._planner: Planner | None = None

    @classmethod
    def from_pretrained(cls, *_: Any, config: FastwamRemoteConfig, **__: Any) -> Self:
        return cls(config)

    def reset(self) -> None:
        if self._planner is not None:
            self._planner.close()
        self._planner = None

    drop_queued_actions = reset

    def select_action(self, batch: dict[str, Any], **_: Any) -> torch.Tensor:
        config, spec = self.config, self._client.spec
        if self._planner is None:
            rate = spec["rate"] or _USUAL_RATE
            lead = math.ceil(config.latency * rate)
            self._planner = Planner(spec, self._client.ask, rate, lead, config.check_cameras)
            self._pacer = Pacer(rate)
        elif spec["rate"]:  # or too high an --fps would speed the arm up
            self._pacer.wait()
        self._client.task = batch.get("task")
        readings = self._readings(batch)
        # The robot waits during this call, so an answer that came too late is asked for again.
        for _attempt in range(2):
            if (action := self._planner.step(readings, config.timeout)) is not None:
                return torch.from_numpy(action).float()[None]
        raise TimeoutError(f"{config.address} has not answered in {2 * config.timeout:g} s.")

    def _readings(self, batch: dict[str, Any]) -> dict[str, np.ndarray]:
        """Return the spec's inputs. LeRobot has made each frame (1, 3, H, W), from 0 to 1."""
        spec, readings = self._client.spec, {}
        for name, facts in spec["inputs"].items():
            if "first" in facts:  # the planner knows its previous action
                continue
            if missing := [key for key in facts["keys"] if key not in batch]:
                raise ValueError(f"The robot gives no {missing[0]}. --rename_map renames a key.")
            values = torch.cat([batch[key][0] for key in facts["keys"]]).cpu()
            is_frame = name in spec["cameras"]
            readings[name] = (
                values.permute(1, 2, 0).mul(255).round().byte() if is_frame else values
            ).numpy()
        return readings

    def forward(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("This policy only acts, under --inference.type=sync.")

    predict_action_chunk = get_optim_params = forward
