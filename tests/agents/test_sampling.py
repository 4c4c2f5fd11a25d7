"""Our samplers against SB3's own `sample`."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from fastwam.agents.sampling import ArraySampler, DeviceSampler, Sampler, make_sampler
from tests.toy import Point

GAMMA = 0.9


def make_buffer(rows, envs, n_steps, dtype=np.float32):
    shape = (rows * envs, spaces.Box(-9, 9, (2,), dtype), spaces.Box(-1, 1, (1,)), "cpu", envs)
    return (
        NStepReplayBuffer(*shape, n_steps=n_steps, gamma=GAMMA) if n_steps else ReplayBuffer(*shape)
    )


def fill(buffer, sampler, steps, rng):
    for _ in range(steps):
        obs, next_obs = 3 * rng.normal(size=(2, buffer.n_envs, 2))
        action, reward = rng.normal(size=(2, buffer.n_envs))
        dones = rng.random(buffer.n_envs) < 0.2
        infos = [{"TimeLimit.truncated": done and rng.random() < 0.5} for done in dones]
        buffer.add(obs, next_obs, action, 3 * reward, dones, infos)
        sampler.note_step()


def table(transitions):
    """Each distinct transition as a row, in the order of their actions, which all differ."""
    rows = np.column_stack([np.asarray(column) for column in transitions])
    return rows[np.unique(rows[:, 2], return_index=True)[1]]


@pytest.mark.parametrize("kind", [ArraySampler, DeviceSampler])
@given(
    rows=st.integers(1, 12),
    envs=st.integers(1, 3),
    n_steps=st.integers(0, 5),
    stretches=st.lists(st.integers(1, 15), min_size=1, max_size=4),
    normalized=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_a_sampler_gives_sb3s_transitions(kind, rows, envs, n_steps, stretches, normalized, dtype):
    buffer, rng, normalizer = (
        make_buffer(rows, envs, n_steps, dtype),
        np.random.default_rng(0),
        None,
    )
    if normalized:
        normalizer = VecNormalize(DummyVecEnv([Point]), clip_obs=2.0, clip_reward=1.5)
        normalizer.obs_rms.update(rng.normal(1, 2, (9, 2)))
        normalizer.ret_rms.update(rng.normal(1, 2, 9))
    ours, stock = (each(buffer, GAMMA, lambda obs: obs) for each in (kind, Sampler))
    ours._MOST_HELD_BACK = 0  # so that even this buffer is sent row by row
    np.random.seed(0)
    for steps in stretches:
        fill(buffer, ours, steps, rng)
        drawn, expected = (table(sampler.draw(1000, normalizer, rng)) for sampler in (ours, stock))
        assert len(drawn) == buffer.size() * envs
        np.testing.assert_allclose(drawn, expected, atol=1e-5)


def test_a_users_own_buffer_keeps_its_own_way_to_sample():
    class Newest(ReplayBuffer):
        def sample(self, batch_size, env=None):
            return self._get_samples(np.full(batch_size, self.pos - 1), env)

    buffer = Newest(9, spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)), "cpu")
    sampler, rng = make_sampler(buffer, GAMMA, lambda obs: obs), np.random.default_rng(0)
    fill(buffer, sampler, 5, rng)
    assert torch.all(sampler.draw(20, None, rng).actions == buffer.actions[4].item())
