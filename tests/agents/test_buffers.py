import tracemalloc
from itertools import pairwise
from operator import itemgetter

import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from fastwam.agents import FastSAC
from fastwam.agents.buffers import NStepBuffer
from fastwam.envs import CameraObservation, EpisodeMonitor, FrameStack, MetaWorldEnv
from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.runs.tensors import read_tensors, write_tensors
from tests.toy import Counter, Point

ACTIONS = spaces.Box(-1, 1, (1,))


def as_frames(levels):
    """Draw each number of (N, K) as a plain 8 x 8 colour frame, which JPEG keeps exactly."""
    return np.repeat(levels.astype(np.uint8), 3 * 64).reshape(len(levels), -1, 8, 8)


def distinct(samples, state=lambda obs: obs):
    """Each distinct transition as a row, in the order of their actions, which all differ."""
    obs, actions, next_obs, dones, rewards, discounts = samples
    rows = np.hstack([actions, state(obs), state(next_obs), rewards, (1 - dones) * discounts])
    return rows[np.unique(rows[:, 0], return_index=True)[1]]


@given(st.integers(1, 3), st.integers(1, 4), st.integers(2, 30), st.integers(0, 99), st.booleans())
def test_transitions_are_sb3s_across_ends_and_wrap_around(envs, n_steps, size, seed, scales):
    rng = np.random.default_rng(seed)
    levels = spaces.Box(0, 255, (3,))
    keyed = spaces.Dict(image=spaces.Box(0, 255, (9, 8, 8), np.uint8), state=levels)
    shared = {"device": "cpu", "n_envs": envs, "n_steps": n_steps, "gamma": 0.9}
    flat, framed = (NStepBuffer(size, space, ACTIONS, **shared) for space in (levels, keyed))
    stock, normalizer = NStepReplayBuffer(size, levels, ACTIONS, **shared), None
    if scales:
        env = DummyVecEnv([lambda: SpacesOnlyEnv(levels, ACTIONS)])
        normalizer = VecNormalize(env, clip_obs=2.0, clip_reward=1.5)
        normalizer.obs_rms.update(rng.normal(100, 50, (9, 3)))
        normalizer.ret_rms.update(rng.normal(0, 0.5, 9))

    stack = np.zeros((envs, 3))
    for _ in range(rng.integers(1, 30)):
        following = np.c_[stack[:, 1:], rng.integers(256, size=envs)]
        done = rng.random(envs) < 0.2
        infos = [{"TimeLimit.truncated": bool(d and rng.random() < 0.5)} for d in done]
        rest = (rng.random((envs, 1)), rng.random(envs), done, infos)
        framed.add(*({"image": as_frames(s), "state": s} for s in (stack, following)), *rest)
        for buffer in (flat, stock):
            buffer.add(stack, following, *rest)
        stack = np.where(done[:, None], rng.integers(256, size=(envs, 1)), following)

    np.random.seed(seed)
    ours, theirs = (distinct(buffer.sample(600, normalizer)) for buffer in (flat, stock))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    got = framed.sample(600)
    np.testing.assert_allclose(
        distinct(got, itemgetter("state")), distinct(stock.sample(600)), atol=1e-5
    )
    for obs in (got.observations, got.next_observations):
        assert (obs["image"].numpy() == as_frames(obs["state"].numpy())).all()


def test_a_users_own_buffer_keeps_its_own_way_to_sample():
    class Newest(ReplayBuffer):
        def sample(self, batch_size, env=None):
            return self._get_samples(np.full(batch_size, self.pos - 1), env)

    model = FastSAC("MlpPolicy", Point(), replay_buffer_class=Newest, n_steps=1).learn(5)
    assert (model._draw(2, 8).actions == model.replay_buffer.actions[4].item()).all()


def test_an_episodes_last_observation_is_stored_as_it_was_and_not_as_it_was_clipped():
    env = EpisodeMonitor(Counter(terminate_at=9))  # which copies the array that it reuses
    envs = VecNormalize(DummyVecEnv([lambda: env]), training=False, clip_obs=2)
    buffer = FastSAC("MlpPolicy", envs).learn(10).replay_buffer
    assert buffer.next_observations[:10].ravel().tolist() == [*range(1, 10), 1]


def test_a_step_of_three_84_px_frames_takes_under_5_kb_also_after_saving(opengl, tmp_path):
    env = FrameStack(CameraObservation(MetaWorldEnv("drawer-open-v3")), k=3)
    env.action_space.seed(0)
    steps = [env.reset(seed=0)[0], *(env.step(env.action_space.sample())[0] for _ in range(60))]
    env.close()
    steps = [{"image": obs["image"].transpose(2, 0, 1)[None]} for obs in steps]
    space = spaces.Dict(image=spaces.Box(0, 255, (9, 84, 84), np.uint8))

    def fill():
        buffer = NStepBuffer(60, space, ACTIONS, device="cpu")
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
