"""The arguments of `FastSAC` that belong to one of its parts, and the checks of all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from fastwam.envs.spaces import describe
from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.policies.asymmetric import check_critic_only
from fastwam.policies.sac import frame_keys

if TYPE_CHECKING:
    from fastwam.agents.sac import FastSAC

_CRITIC_REDUCTIONS = ("min", "mean")


@dataclass(frozen=True)
class _Settings:
    def updated_from(self, arguments: dict[str, Any]) -> Self:
        """Return these settings with the values that `arguments` has for them, which it loses."""
        names = (field.name for field in fields(self))
        return replace(self, **{name: arguments.pop(name) for name in names if name in arguments})


@dataclass(frozen=True)
class NetworkSettings(_Settings):
    """The networks' shape.

    Args:
        net_arch: The hidden layers' widths, for the actor and for each critic.
        critic_arch: The critics' widths, where they differ from `net_arch`.
        layer_norm: Normalise each hidden layer.
        critic_batch_norm: The critics normalise their input and layers over the batch instead.
        n_critics: The size of the critics' ensemble.
        n_atoms: The size of each critic's value distribution. 1 gives a scalar critic.
        critic_only: The keys of the observation that the critics see and the actor does not.
    """

    net_arch: Sequence[int] = (128, 128)
    critic_arch: Sequence[int] | None = None
    layer_norm: bool = True
    critic_batch_norm: bool = False
    n_critics: int = 2
    n_atoms: int = 51
    critic_only: Sequence[str] | None = None

    def __post_init__(self) -> None:
        require_count("n_critics", self.n_critics)
        require_count("n_atoms", self.n_atoms)
        for width in self.net_arch or [0]:
            require_count("Each width in net_arch", width)
        for width in [1] if self.critic_arch is None else self.critic_arch or [0]:
            require_count("Each width in critic_arch", width)


@dataclass(frozen=True)
class EncoderSettings(_Settings):
    """For observations with frames. The critics' loss trains the encoder, and the actor's does not.

    Args:
        state_estimator: In place of that, a network learns to predict the keys in `critic_only`,
            and the actor sees its estimate. The update then needs no frames, and is far faster.
        estimator_delay: Critic updates per update of that network.
        latent_size: The encoder's output, or that of each camera's encoder in the estimator.
        encoder_rate_share: The encoder's learning rate, as a share of `learning_rate`.
        shift: The most pixels by which a sampled stack is moved each way, as in DrQ-v2.
        dynamics_weight: Of an auxiliary loss: predict the target encoder's latent `n_steps` later,
            from noisy frames and the action. 0 turns it off.
        dynamics_noise: That noise's deviation, where the frames run from 0 to 1.
    """

    state_estimator: bool = False
    estimator_delay: int = 8
    latent_size: int = 50
    encoder_rate_share: float = 0.5
    shift: int = 2
    dynamics_weight: float = 0.0
    dynamics_noise: float = 0.02

    def __post_init__(self) -> None:
        require_count("latent_size", self.latent_size)
        require_count("estimator_delay", self.estimator_delay)
        if self.state_estimator and self.dynamics_weight:
            raise InputError(
                "dynamics_weight is for an encoder, so it needs state_estimator=false."
            )
        require_count("shift", self.shift, least=0)
        for name in ("encoder_rate_share", "dynamics_weight", "dynamics_noise"):
            require_number(name, getattr(self, name), least=0.0)


@dataclass(frozen=True)
class ExplorationSettings(_Settings):
    """How `Exploration` draws its noise and its sticky actions.

    Args:
        noise_correlation: Between successive draws of the noise. Independent ones cancel out, and
            leave a robot near where it would have been without them.
        correlated_steps: Of each episode, after which the draws are independent. Kept up through a
            long one, correlated noise topples a walker, which then learns to move on its back.
        hold_rate: The chance at each of `correlated_steps` that a sticky action begins.
        holds_start: Agent steps before the first one. An easy task is solved sooner without them.
    """

    noise_correlation: float = 0.8
    correlated_steps: int = 100
    hold_rate: float = 0.05
    holds_start: int = 8000

    def __post_init__(self) -> None:
        require_number("noise_correlation", self.noise_correlation, 0.0, 1.0)
        require_count("correlated_steps", self.correlated_steps, least=0)
        require_number("hold_rate", self.hold_rate, 0.0, 1.0)
        require_count("holds_start", self.holds_start, least=0)


def split_auto(name: str, value: str | float) -> tuple[bool, float]:
    """Read SB3's notation: 0.1 is (False, 0.1), "auto" is (True, 1), "auto_0.1" is (True, 0.1)."""
    text = "auto_1" if value == "auto" else str(value)
    try:
        number = float(text.removeprefix("auto_"))
    except ValueError as error:
        raise InputError(f"{name} must be a number, auto or auto_NUMBER, not {value}.") from error
    require_number(name, number)
    return text.startswith("auto_"), number


def checked_policy_kwargs(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Refuse a setting in SB3's usual place, where the agent's own argument would override it."""
    for field in (*fields(NetworkSettings), *fields(EncoderSettings)):
        if field.name in (given or ()):
            raise InputError(
                f"{field.name} is the agent's own argument here, and not in policy_kwargs."
            )
    return dict(given or {})


def check_settings(model: "FastSAC") -> None:
    check_observations(type(model).__name__, model.observation_space)
    check_critic_only(model.network_settings.critic_only or (), model.observation_space)
    if model.encoder_settings.state_estimator:
        _check_estimator(model)
    if model.use_sde or model.target_update_interval != 1:
        raise InputError("FastSAC has neither use_sde nor target_update_interval.")
    if model.critic_reduction not in _CRITIC_REDUCTIONS:
        hint = suggest(model.critic_reduction, _CRITIC_REDUCTIONS)
        raise InputError(f"critic_reduction={model.critic_reduction} is unknown. {hint}")
    for name in ("policy_delay", "update_burst"):
        require_count(name, getattr(model, name))
    for name in ("weight_decay", "action_cost", "task_emphasis"):
        require_number(name, getattr(model, name), least=0.0)
    for name in ("demonstration_share", "hindsight_share"):
        require_number(name, getattr(model, name), 0.0, 1.0)
    require_number("actor_average_rate", model.actor_average_rate, 1e-9, 1.0)
    if model.network_settings.n_atoms > 1 and model.gamma >= 1:
        raise InputError("gamma must be below 1 to bound the values, unless n_atoms is 1.")
    if model.hindsight_share and model.replay_buffer_class is not None:
        raise InputError("Hindsight needs our own buffer, and takes no replay_buffer_class.")
    if model.hindsight_share and getattr(model.get_vec_normalize_env(), "norm_reward", False):
        raise InputError("Hindsight computes the env's own rewards, so do not normalise them.")


def _check_estimator(model: "FastSAC") -> None:
    if not frame_keys(space := model.observation_space):
        raise InputError(f"state_estimator needs frames, and the env has {describe(space)}.")
    if not model.network_settings.critic_only:
        raise InputError("state_estimator predicts the keys in critic_only, which lists none.")
    if model.replay_buffer_class is not None:
        raise InputError("state_estimator needs our own buffer, and takes no replay_buffer_class.")


def check_observations(name: str, space: spaces.Space[Any]) -> None:
    parts = list(space.values()) if isinstance(space, spaces.Dict) else [space]
    if not all(isinstance(part, spaces.Box) for part in parts):
        raise InputError(f"{name} needs an array or a dict of arrays, not {describe(space)}.")
    sizes = {(part.shape or ())[1:] for part in parts if is_image_space(part)}
    if len(sizes) > isinstance(space, spaces.Dict):
        raise InputError(
            f"{name} takes frames of one size in a dict, not {describe(space)}. Use pixel_sac."
        )
