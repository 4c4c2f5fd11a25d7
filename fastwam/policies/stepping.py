"""Takes a policy's chunks one action at a time, and remembers what it needs of earlier steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastwam.control.blending import blend
from fastwam.data.episodes import Arrays
from fastwam.errors import InputError
from fastwam.policies.spec import Spec


class PolicyState(NamedTuple):
    """What `predict` hands back as its state, for N envs.

    Attributes:
        seen: The last observations, (N, history + delay, ...).
        pending: The current chunk, from its first action that was not past.
        previous: The last action.
        age: The steps that each episode has taken.
    """

    seen: Arrays
    pending: np.ndarray
    previous: np.ndarray
    age: np.ndarray


def take_step(
    spec: Spec,
    inputs: Arrays,
    memory: PolicyState | None,
    starts: np.ndarray | None,
    chunks: Callable[[Arrays], np.ndarray],
    delay: int,
) -> PolicyState:
    """Return the memory after a step, whose `previous` is then the action to take.

    With a `delay`, each chunk answers the observation from so many steps before, and its first
    actions are past. The robot asks early enough not to run out, if the chunk is long enough, and
    waits for an episode's first chunk before it moves. Target positions fade from one chunk into
    the next.
    """
    count = len(next(iter(inputs.values())))
    if memory is not None and len(memory.age) != count:
        found = f"The state is for {len(memory.age)} envs"
        raise InputError(f"{found}, but the observation for {count}.")
    age = np.zeros(count, int) if memory is None else memory.age
    age = age if starts is None else np.where(np.asarray(starts, bool), 0, age)

    seen = {}
    for key, now in (_previous_actions(spec, memory, age) | inputs).items():
        seen[key] = now.repeat(spec.history + delay, axis=1)
        if memory is not None:
            seen[key][age > 0, :-1] = memory.seen[key][age > 0, 1:]

    interval = max(min(spec.execute, spec.horizon - delay), 1)
    pending = None if memory is None else memory.pending
    if (stale := age % interval == 0).any():
        fresh = chunks({key: x[stale, : spec.history] for key, x in seen.items()})
        places = np.minimum(age[stale, None], delay) + np.arange(max(spec.horizon - delay, 1))
        fresh = np.take_along_axis(fresh, places.clip(max=spec.horizon - 1)[..., None], axis=1)
        if pending is not None and (goes_on := age[stale] > 0).any():
            is_position = np.isfinite([limit.speed for limit in spec.speed_limits])
            rest = pending[stale][goes_on, interval:]
            fresh[goes_on] = blend(rest, fresh[goes_on], is_position, spec.rate or 0)
        pending = fresh if pending is None else pending.copy()
        pending[stale] = fresh
    assert pending is not None
    return PolicyState(seen, pending, pending[np.arange(count), age % interval], age + 1)


def _previous_actions(spec: Spec, memory: PolicyState | None, age: np.ndarray) -> Arrays:
    if not spec.first_action:
        return {}
    actions = np.tile(np.concatenate(list(spec.first_action.values())), (len(age), 1))
    if memory is not None:
        actions[age > 0] = memory.previous[age > 0]
    ends = np.cumsum([len(first) for first in spec.first_action.values()])[:-1]
    return dict(zip(spec.first_action, np.split(actions[:, None], ends, -1), strict=True))
