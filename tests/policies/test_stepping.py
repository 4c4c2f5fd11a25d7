import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from fastwam.policies.spec import Spec
from fastwam.policies.stepping import take_step

BOX = spaces.Box(-np.inf, np.inf, (1,))
SIZES = st.integers(1, 5)


def play(spec, chunks, delay, starts):
    """Each env observes the step of its own episode. Yield those steps, and the actions."""
    memory, steps = None, np.zeros(2)
    for start in [(True, True), *starts]:
        steps = np.where(start, 0, steps + 1)
        memory = take_step(spec, {"t": steps[:, None, None]}, memory, start, chunks, delay)
        yield steps, memory.previous


@given(SIZES, SIZES, SIZES, st.integers(0, 4), st.lists(st.integers(0, 20), max_size=25))
def test_each_action_is_taken_at_its_step_and_planned_from_its_own_episode(
    execute, spare, history, delay, draws
):
    horizon = execute + spare - 1
    spec = Spec(BOX, BOX, {"t": BOX}, execute, horizon=horizon, history=history)

    def chunks(inputs):
        """Each action says which step it is meant for, and at which it was planned."""
        now = inputs["t"][:, -1:, 0]
        assert (inputs["t"][..., 0] == (now + np.arange(1 - history, 1)).clip(min=0)).all()
        return np.stack(np.broadcast_arrays(now + np.arange(horizon), now), -1)

    for steps, actions in play(spec, chunks, delay, [(x == 0, x < 4) for x in draws]):
        meant_for, planned_at = actions.T
        assert (meant_for == np.minimum(steps, planned_at + horizon - 1)).all()
        assert delay >= horizon or (meant_for == steps).all()
        assert (np.minimum(steps, delay) <= steps - planned_at).all()
        assert (steps - planned_at < delay + execute).all()


def test_the_previous_action_is_remembered_and_begins_anew_with_each_episode():
    first = {"previous_a": np.float32([10])}
    spec = Spec(BOX, BOX, {"t": BOX, "previous_a": BOX}, first_action=first)
    played = play(spec, lambda x: x["previous_a"] + 1, 0, [(False, False), (False, True)])
    assert [actions[:, 0].tolist() for _, actions in played] == [[11, 11], [12, 12], [13, 11]]
