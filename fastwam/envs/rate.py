"""How many actions an env takes in a simulated second."""

import math
from numbers import Real

from gymnasium.wrappers import MaxAndSkipObservation

from fastwam.envs.types import Env, layers_of
from fastwam.envs.wrappers import ActionRepeat


def control_rate(env: Env) -> float | None:
    """Return None for an env that does not say. Its `render_fps` is often another number."""
    layers = layers_of(env)
    repeat = math.prod(max(round(x.repeat), 1) for x in layers if isinstance(x, ActionRepeat))
    repeat *= math.prod(x._skip for x in layers if isinstance(x, MaxAndSkipObservation))
    if isinstance(rate := getattr(layers[0], "control_hz", None), Real) and float(rate) > 0:
        return float(rate) / repeat
    seconds = getattr(layers[0], "dt", None)
    return (
        1 / (float(seconds) * repeat) if isinstance(seconds, Real) and float(seconds) > 0 else None
    )
