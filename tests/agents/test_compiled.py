"""The kernel against the PyTorch update, and the thread that it runs on."""

import os
import subprocess
import sys
import time
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback
from torch.testing import assert_close

from fastwam.agents import FastSAC, learners
from fastwam.agents.compiled import update as kernel
from fastwam.agents.compiled.learner import CompiledLearner
from fastwam.agents.update import Batch, Learner
from fastwam.envs.mixture import with_task_code
from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.errors import NonFiniteError
from tests.toy import Point, SplitPoint

SMALL = {"net_arch": [16], "batch_size": 16, "learning_starts": 30, "seed": 0, "device": "cpu"}


def agent(observed=5, acted=3, tasks=0, **settings):
    space = gym.spaces.Box(-9, 9, (observed,))
    if settings.get("critic_only"):
        parts = (gym.spaces.Box(-9, 9, (size,)) for size in (observed - 1, 1))
        space = gym.spaces.Dict(dict(zip(("seen", "unseen"), parts, strict=True)))
    space = with_task_code(space, tasks) if tasks else space
    env = SpacesOnlyEnv(space, gym.spaces.Box(-1, 1, (acted,)))
    return FastSAC("MultiInputPolicy", env, buffer_size=1, seed=0, device="cpu", **settings)


def random_batches(count, size, observed=5, acted=3, seed=0):
    generator = torch.Generator().manual_seed(seed)
    widths = (observed, acted, observed, 1, 1, acted, acted)
    batches = Batch(*(torch.randn(count, size, width, generator=generator) for width in widths))
    return batches._replace(discounts=0.9 * (batches.discounts > -1))


@given(
    observed=st.integers(2, 20),
    acted=st.integers(1, 5),
    size=st.integers(1, 40),
    done=st.integers(0, 2),
    tasks=st.sampled_from([0, 2, 5]),
    settings=st.fixed_dictionaries(
        {
            "net_arch": st.lists(st.integers(4, 40), min_size=1, max_size=4),
            "critic_arch": st.none() | st.lists(st.integers(4, 40), min_size=1, max_size=3),
            "layer_norm": st.booleans(),
            "critic_batch_norm": st.booleans(),
            "critic_only": st.sampled_from([None, ["unseen"]]),
            "n_critics": st.integers(1, 4),
            "n_atoms": st.sampled_from([1, 2, 17, 51]),
            "action_cost": st.sampled_from([0.0, 0.5]),
            "critic_reduction": st.sampled_from(["min", "mean"]),
            "policy_delay": st.integers(1, 3),
            "ent_coef": st.sampled_from(["auto_0.3", 0.1, 0]),
            "weight_decay": st.sampled_from([0, 0.5]),
        }
    ),
)
def test_the_kernel_equals_the_pytorch_update(observed, acted, size, done, tasks, settings):
    plain, compiled = (agent(observed, acted, tasks, **settings, compiled=c) for c in (False, True))
    assert (type(plain._learner), type(compiled._learner)) == (Learner, CompiledLearner)
    batches = random_batches(3, size, observed + tasks, acted)
    # Where tanh saturates, its last bit moves a log-probability by 0.01.
    batches = batches._replace(noise=batches.noise / 4, next_noise=batches.next_noise / 4)
    if tasks:
        codes = torch.eye(tasks)[batches.rewards[..., 0].mul(99).long() % tasks]
        batches.observations[..., observed:] = batches.next_observations[..., observed:] = codes
    for model in (plain, compiled):
        model.log_ent_coef += torch.arange(len(model.log_ent_coef)) / 4
        # Adam's first steps follow a gradient's sign, so rounding would decide those near zero.
        for optimizer in (model.actor_optimizer, model.critic_optimizer):
            torch._foreach_add_(optimizer.squares, 1e-6)
        model._learner.start(batches, 1e-2, done, step=0)

    assert_close(compiled.get_parameters(), plain.get_parameters(), rtol=1e-3, atol=2e-5)
    assert_close(compiled.log_ent_coef, plain.log_ent_coef)
    assert compiled._learner.losses == pytest.approx(plain._learner.losses, rel=1e-3, abs=1e-5)


def test_the_verified_digest_is_that_of_todays_source():
    """If the other tests here pass after an edit, put the new digest in `learners.py`."""
    assert learners.source_digest() == learners.VERIFIED_DIGEST


@pytest.mark.parametrize(
    "change",
    [
        lambda patch, model: patch.setattr(learners, "VERIFIED_DIGEST", "of other source"),
        lambda patch, model: patch.setattr(FastSAC, "_reduce", lambda _, x, values: x[0]),
        lambda patch, model: patch.setattr(
            model, "critic_loss", partial(FastSAC.critic_loss, model)
        ),
        lambda patch, model: patch.setattr(model.policy, "sample", partial(model.policy.sample)),
    ],
    ids=["edit", "class", "agent", "policy"],
)
def test_the_kernel_gives_way_to_any_change_even_between_two_calls_of_learn(change, monkeypatch):
    model = FastSAC("MlpPolicy", Point(), **SMALL).learn(50)
    assert type(model.learn(50)._learner) is CompiledLearner
    change(monkeypatch, model)
    assert type(model.learn(50)._learner) is Learner


@pytest.mark.parametrize("envs", [1, 17])
def test_both_learners_explore_alike(envs):
    obs, noise = np.random.default_rng(0).standard_normal((2, envs, 3), np.float32)
    plain, compiled = (agent(3, 3, compiled=c)._learner.explore(obs, noise) for c in (False, True))
    np.testing.assert_allclose(compiled, plain, atol=1e-6)


@pytest.mark.parametrize("n_atoms", [1, 51])
@pytest.mark.parametrize("field", ["observations", "next_observations", "rewards"])
def test_a_nan_reaches_the_loss(field, n_atoms):
    model, batches = agent(n_atoms=n_atoms), random_batches(1, 20)
    getattr(batches, field)[0, 19, 0] = torch.nan
    with pytest.raises(NonFiniteError, match="step 7: train/critic_loss"):
        model._learner.start(batches, 1e-3, 0, step=7)
        model.policy.state_dict()


class Reader(BaseCallback):
    """Reads the weights at every step, each time in another way."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def _on_step(self):
        model, policy = self.model, self.model.policy
        ways = [
            lambda: model.predict(self.locals["new_obs"], deterministic=True)[0],
            lambda: policy.state_dict()["critic.weight0"],
            lambda: next(policy.parameters()),
            lambda: policy.critic_target.weight0,
            lambda: deepcopy(policy).actor.weight0,
            lambda: model.get_parameters()["actor_optimizer"]["mean0"],
        ]
        self.seen.append(torch.as_tensor(ways[self.n_calls // 4 % 6]()).detach().clone())
        return True


@pytest.mark.parametrize("env", [Point, SplitPoint])
def test_the_weights_depend_neither_on_cores_nor_on_timing_nor_on_who_reads_them(env, monkeypatch):
    def train(cores, reader=None):
        monkeypatch.setattr("fastwam.agents.compiled.learner.usable_cores", lambda: cores)
        model = FastSAC("MultiInputPolicy", env(), update_burst=4, buffer_size=50, **SMALL)
        return model.learn(120, reader).get_parameters(), reader and reader.seen

    expected, seen = train(1, Reader())
    assert_close(train(2)[0], expected, rtol=0, atol=0)

    def slow(*args, update=kernel.update):
        time.sleep(0.01)
        update(*args)

    slow.signatures = kernel.update.signatures
    monkeypatch.setattr(kernel, "update", slow)
    assert_close(train(2)[0], expected, rtol=0, atol=0)
    assert_close(train(2, Reader()), (expected, seen), rtol=0, atol=0)


def test_the_global_generators_have_no_part_in_training():
    class Gambler(BaseCallback):
        def _on_step(self):
            np.random.random(), torch.rand(1)
            return True

    first, second = (
        FastSAC("MlpPolicy", Point(), **SMALL).learn(80, callback).get_parameters()
        for callback in (None, Gambler())
    )
    assert_close(first, second, rtol=0, atol=0)


def test_weights_of_another_layout_are_refused_and_not_overrun():
    model = agent()
    model.policy.critic.double()
    with pytest.raises(TypeError, match="contiguous float32"):
        model._learner.start(random_batches(1, 4), 1e-3, 0, step=0)


SCRIPT = """
import numpy as np
from fastwam.agents.compiled.replay import take
rows = take(np.eye(2), np.array([1]), np.zeros(2), np.ones(2), 9.0)
print(rows, sum(take.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(("is_writable", "hits"), [(True, 1), (False, 0)])
def test_a_kernel_is_cached_where_it_can_be_and_works_where_it_cannot(is_writable, hits, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder below it
    cache = tmp_path / ("folder" if is_writable else "file") / "cache"
    environ = {
        "NUMBA_CACHE_DIR": str(cache),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    for _ in range(1 + is_writable):
        command = [sys.executable, "-c", SCRIPT]
        output = subprocess.check_output(command, env=os.environ | environ, text=True)
    assert output == f"[[0. 1.]] {hits}\n"
