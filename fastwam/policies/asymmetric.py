"""Critics that see more than the actor does, for SB3's on-policy algorithms."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import MlpExtractor

from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.spaces import describe
from fastwam.errors import InputError, suggest


class AsymmetricPolicy(MultiInputActorCriticPolicy):
    """SB3's policy for dict observations, whose actor skips the keys in `critic_only`.

    Acting needs none of those keys, so they may be missing.
    """

    def __init__(
        self, observation_space: spaces.Dict, *args: Any, critic_only: Sequence[str], **kwargs: Any
    ) -> None:
        check_critic_only(critic_only, observation_space)
        self.critic_only = list(critic_only)
        kwargs["share_features_extractor"] = False
        super().__init__(observation_space, *args, **kwargs)

    def _build_mlp_extractor(self) -> None:
        parts = self.observation_space.items()  # type: ignore[attr-defined]
        seen = spaces.Dict([(key, part) for key, part in parts if key not in self.critic_only])
        extractor = self.features_extractor_class(seen, **self.features_extractor_kwargs)
        self.features_extractor = self.pi_features_extractor = extractor
        self.mlp_extractor, critic = (
            MlpExtractor(each.features_dim, self.net_arch, self.activation_fn, self.device)
            for each in (extractor, self.vf_features_extractor)
        )
        self.mlp_extractor.value_net = critic.value_net
        self.mlp_extractor.latent_dim_vf = critic.latent_dim_vf

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"critic_only": self.critic_only}


def check_critic_only(hidden: Sequence[str], space: spaces.Space[Any]) -> None:
    if isinstance(hidden, str):
        raise InputError(f"critic_only must be a list, as in [{hidden}].")
    parts = dict(space) if isinstance(space, spaces.Dict) else {}
    values = [key for key, part in parts.items() if not is_image_space(part) and key != TASK_CODE]
    for key in hidden:
        if key not in values:
            problem = f"critic_only lists {key}, which is no key of values in {describe(space)}."
            raise InputError(f"{problem} {suggest(key, values) if values else ''}".strip())
    if hidden and parts.keys() <= {*hidden, TASK_CODE}:
        raise InputError("critic_only lists every key, which leaves the actor nothing to see.")
