"""The settings under `--policy` of `lerobot-rollout`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from lerobot.configs import PreTrainedConfig


@PreTrainedConfig.register_subclass("fastwam_remote")
@dataclass
class FastwamRemoteConfig(PreTrainedConfig):
    """A policy that `fastwam serve` holds.

    Args:
        address: The server's.
        latency: The seconds that an answer may take without holding the robot up.
        timeout: The seconds after which a missing answer ends the roll-out.
        check_cameras: End it where a camera is black or frozen.
        action_feature_names: The server fills these in, and LeRobot orders the joints by them.
    """

    address: str = "ws://127.0.0.1:8000"
    latency: float = 0.2
    timeout: float = 5.0
    check_cameras: bool = True
    action_feature_names: list[str] | None = None
    device: str | None = "cpu"
    push_to_hub: bool = False

    observation_delta_indices = action_delta_indices = reward_delta_indices = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pretrained_path = (
            self.pretrained_path or Path()
        )  # LeRobot needs one, which is not read

    def validate_features(self) -> None:
        """The server checks each observation."""

    def get_optimizer_preset(self) -> NoReturn:
        raise NotImplementedError("Train this policy with `fastwam train`.")

    get_scheduler_preset = get_optimizer_preset
