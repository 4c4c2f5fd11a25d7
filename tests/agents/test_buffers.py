import tracemalloc
from itertools import pairwise

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import NStepReplayBuffer
from torch.testing import assert_close

from fastwam.agents.buffers import KeyedReplayBuffer
from fastwam.envs import CameraObservation, FrameStack, MetaWorldEnv
from fastwam.runs.tensors import read_tensors, write_tensors

ACTIONS = spaces.Box(-1, 1, (1,))


def as_frames(levels):
    """Draw each number of (N, K) as a plain 8 x 8 colour frame, which JPEG keeps exactly."""
    return np.repeat(levels.astype(np.uint8), 3 * 64).reshape(len(levels), -1, 8, 8)


@given(st.integers(1, 3), st.integers(1, 4), st.integers(2, 40), st.integers(0, 1000))
def test_stacks_and_returns_are_sb3s_across_episode_ends_and_wrap_around(envs, n_steps, size, seed):
    rng = np.random.default_rng(seed)
    levels = spaces.Box(0, 255, (3,))
    keyed = spaces.Dict(image=spaces.Box(0, 255, (9, 8, 8), np.uint8), state=levels)
    shared = {"device": "cpu", "n_envs": envs, "n_steps": n_steps, "gamma": 0.9}
    ours = KeyedReplayBuffer(size, keyed, ACTIONS, **shared)
    stock = NStepReplayBuffer(size, levels, ACTIONS, **shared)

    stack = np.zeros((envs, 3))
    for _ in range(30):
        following = np.c_[stack[:, 1:], rng.integers(256, size=envs)]
        done = rng.random(envs) < 0.2
        infos = [{"TimeLimit.truncated": bool(d and rng.random() < 0.5)} for d in done]
        rest = (rng.random((envs, 1)), rng.random(envs), done, infos)
        ours.add(*({"image": as_frames(s), "state": s} for s in (stack, following)), *rest)
        stock.add(stack, following, *rest)
        stack = np.where(done[:, None], rng.integers(256, size=(envs, 1)), following)

    np.random.seed(seed)
    got = ours.sample(50)
    np.random.seed(seed)
    expected = stock.sample(50)
    for name, column in expected._asdict().items():
        value = getattr(got, name)
        if isinstance(value, dict):
            assert (value["image"].numpy() == as_frames(column.numpy())).all()
            value = value["state"]
        assert_close(value, column)


def test_a_step_of_three_84_px_frames_takes_under_5_kb_also_after_saving(opengl, tmp_path):
    env = FrameStack(CameraObservation(MetaWorldEnv("drawer-open-v3")), k=3)
    env.action_space.seed(0)
    steps = [env.reset(seed=0)[0], *(env.step(env.action_space.sample())[0] for _ in range(60))]
    env.close()
    steps = [{"image": obs["image"].transpose(2, 0, 1)[None]} for obs in steps]
    space = spaces.Dict(image=spaces.Box(0, 255, (9, 84, 84), np.uint8))

    def fill():
        buffer = KeyedReplayBuffer(60, space, ACTIONS, device="cpu")
        for obs, following in pairwise(steps):
            buffer.add(obs, following, np.zeros(1), np.zeros(1), np.zeros(1), [{}])
        return buffer.parts["image"]

    write_tensors(tmp_path / "rows.pt", fill())
    for make in (fill, lambda: read_tensors(tmp_path / "rows.pt")):
        tracemalloc.start()
        rows = make()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert 1000 < held / 60 < 5000
        assert rows.tolist() == fill().tolist()
