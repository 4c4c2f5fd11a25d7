"""Decides whether `init=` goes with a run's algorithm, and which settings the run takes over."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastwam.config.nodes import Config, flatten, is_under, transplant
from fastwam.config.request import Request
from fastwam.config.upgrade import upgraded
from fastwam.errors import InputError
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.trust import require_trusted
from fastwam.training.agents import AlgorithmTraits


def _keys(section: str, names: str) -> list[str]:
    return [f"{section}.{name}" for name in names.split()]


# The policy keeps these, so typing another value is a mistake.
_NORMALIZER = _keys("normalizer", "mode stats min_std exception_mode stepwise cover_actions")
_LAYOUT = [
    *_keys("algo", "frames image_size state_dims"),
    *_keys("data", "horizon history transforms angles proprioception previous_action by_task"),
    "tokenizer",
]
# These are only defaults. A value that changes the network's shape is refused with the weights.
_COLUMNS = _keys("data", "state_keys action_keys")
_LIMITS = _keys("limits", "low high speed")
_CHUNK_NETWORK = _keys("algo", "net_arch head encoder execute")
_STEP_NETWORK = [
    *_keys("algo", "net_arch critic_arch layer_norm n_critics n_atoms latent_size"),
    *_keys("algo", "critic_batch_norm policy policy_kwargs"),
]
_GROUPS = {"head": "algo.head", "encoder": "algo.encoder", "normalizer": "normalizer.mode"}


@dataclass(frozen=True)
class Parent:
    """The checkpoint that `init=` names, and its config, whose classes are trusted."""

    checkpoint: Checkpoint
    config: Config

    @classmethod
    def of(cls, request: Request) -> "Parent | None":
        """A resumed run has no more need of its parent."""
        if request.config["init"] is None or request.config["resume"] is not None:
            return None
        checkpoint = Checkpoint.open(Path(str(request.config["init"])).expanduser())
        config = checkpoint.read("config.yaml")
        if not request.config["trust"]:
            groups = {"algo", "residual"} & config.keys()
            require_trusted(config, checkpoint.path, request.search_path, groups)
        return cls(checkpoint, upgraded(config))

    @property
    def sees_camera(self) -> bool:
        """Whether it is an imitation policy from frames, or a residual on one."""
        return "layout.json" in self.checkpoint and bool(
            self.checkpoint.read("layout.json")["cameras"]
        )

    def recipe_for(self, algo: Config) -> str:
        """Return the recipe for starting `algo` from it, or refuse that."""
        theirs, ours = AlgorithmTraits.of(self.config["algo"]), AlgorithmTraits.of(algo)
        kinds = _kind(self.config["algo"]), _kind(algo)
        if theirs.imitates and ours.is_our_sac:
            return "from_imitation"
        if kinds[0] != kinds[1]:
            raise InputError(
                f"init={self.checkpoint.path} is a policy from {kinds[0]}, which cannot start "
                f"{kinds[1]}. Choose the algo= that trained it"
                + (", or algo=sac to improve it by RL." if theirs.imitates else ".")
            )
        has_base = self.config.get("residual", {}).get("base") is not None
        return "from_imitation" if has_base else "fine_tuning"

    def copy_settings_into(self, request: Request) -> None:
        """Write the settings that shape the policy into the request's config."""
        config, imitated = request.config, AlgorithmTraits.of(self.config["algo"]).imitates
        fixed, loose = _NORMALIZER, [*_STEP_NETWORK, "residual"]
        if AlgorithmTraits.of(config["algo"]).imitates:
            fixed, loose = [*_NORMALIZER, *_LAYOUT], [*_CHUNK_NETWORK, *_COLUMNS]
            loose += [key for key in _LIMITS if _value(self.config, key) is not None]
        elif imitated:
            loose = _COLUMNS
            config["residual"]["base"] = {
                k: self.config["algo"].get(k) for k in ("head", "encoder")
            }

        if self.sees_camera and not AlgorithmTraits.of(config["algo"]).imitates:
            loose = [*loose, "wrapper.camera"]
            config["algo_wrappers"] = ["camera", *config["algo_wrappers"]]
        elif "camera" in (self.config["env"] or {}).get("wrappers", ()):
            loose = [*loose, "wrapper.camera"]

        asked = deepcopy(config)
        for key in (*fixed, *loose):
            transplant(deepcopy(self.config), config, key)
        config.setdefault("residual", asked["residual"])
        for key in (_GROUPS.get(key, key) for key in request.typed):
            if is_under(key, loose):
                transplant(asked, config, key)
            elif is_under(key, fixed) and _value(asked, key) != _value(config, key):
                raise InputError(
                    f"{key} is {_value(asked, key)}, but init={self.checkpoint.path} has "
                    f"{_value(config, key)}, which the policy keeps."
                )


def _kind(algo: Config) -> str:
    traits = AlgorithmTraits.of(algo)
    if not traits.imitates:
        return f"RL with {traits.algorithm.__name__}"
    head = (algo.get("head") or {}).get("_target_", "RegressionHead")
    return f"imitation with a {head.rpartition('.')[2]}"


def _value(config: Config, key: str) -> Any:
    found = {name: value for name, value in flatten(config) if is_under(name, [key])}
    return found.get(key, found or None)
