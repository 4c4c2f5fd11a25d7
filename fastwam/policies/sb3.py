"""Chooses and builds the policy of an SB3 algorithm from its config."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from fastwam.envs.spaces import SpacesOnlyEnv, describe
from fastwam.errors import InputError
from fastwam.policies.asymmetric import AsymmetricPolicy


def with_policy(
    algorithm: type[BaseAlgorithm], algo: Mapping[str, Any], space: spaces.Space[Any]
) -> dict[str, Any]:
    """Return the algorithm's arguments, with a `policy` that suits the observations' `space`."""
    arguments = dict(algo)
    if issubclass(algorithm, OnPolicyAlgorithm) and (hidden := arguments.pop("critic_only", None)):
        stock = algorithm.policy_aliases.get("MultiInputPolicy")
        if "policy" in algo or stock not in AsymmetricPolicy.__bases__:
            raise InputError("algo.critic_only needs SB3's own policy for PPO or A2C.")
        keywords = {**(algo.get("policy_kwargs") or {}), "critic_only": hidden}
        return arguments | {"policy": AsymmetricPolicy, "policy_kwargs": keywords}
    return arguments if "policy" in algo else arguments | {"policy": _alias(algorithm, space)}


def idle_agent(algo: Mapping[str, Any], env: SpacesOnlyEnv) -> BaseAlgorithm:
    """Build an agent only for its networks, with next to no buffer."""
    algorithm = resolve_name(algo["_target_"])
    unneeded = ("_", "replay_buffer_", "n_steps") if algo.get("replay_buffer_class") else "_"
    settings = {key: built(value) for key, value in algo.items() if not key.startswith(unneeded)}
    settings |= {"buffer_size": 1} if issubclass(algorithm, OffPolicyAlgorithm) else {}
    for key in settings.keys() & {"learning_rate", "clip_range", "clip_range_vf"}:
        settings[key] = settings[key](1.0) if callable(settings[key]) else settings[key]
    settings = with_policy(algorithm, settings, env.observation_space)
    agent: BaseAlgorithm = algorithm(**settings | {"env": env, "device": "cpu"})
    return agent


def built(node: Any) -> Any:
    """Call each `_target_` in `node`. Hydra is imported only for a policy that has one."""
    if "_target_" not in repr(node):
        return node
    from hydra.utils import instantiate

    return instantiate(node, _convert_="all")


def _alias(algorithm: type[BaseAlgorithm], space: spaces.Space[Any]) -> str:
    image_or_vector = "CnnPolicy" if is_image_space(space) else "MlpPolicy"
    name = "MultiInputPolicy" if isinstance(space, spaces.Dict) else image_or_vector
    if name in algorithm.policy_aliases:
        return name
    kind = name.removesuffix("Policy")
    if own := [alias for alias in algorithm.policy_aliases if alias.startswith(kind)]:
        raise InputError(
            f"{algorithm.__name__} has no {name}, so it needs its policy's name. For these "
            f"observations, add +algo.policy={own[0]}."
        )
    raise InputError(f"{algorithm.__name__} cannot take observations of {describe(space)}.")
