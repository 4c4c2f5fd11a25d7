"""The default recipe of `algo=sac`, as a whole."""

import re

import gymnasium as gym
import pytest
from torch.testing import assert_close

from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.files import read_yaml
from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import POINT, TINY_SAC


class Unseeded(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset()


def test_the_default_recipe_needs_few_steps_to_close_a_window(cli):
    """It needs about 3,000 steps. The rest is room for other processors' rounding."""
    job = ["env.task=window-close-v3", "steps=8000", "eval.every=1000", "video.episodes=0"]
    cli.ok("train", *job, "eval.stop_at=0.8", "eval.confirm_episodes=0", "run_dir=run")
    assert cli.json("run/result.json")["solved"]


def test_an_earlier_checkpoint_is_scored_again_on_episodes_that_did_not_choose_it(cli):
    said = cli.ok("train", *POINT, *TINY_SAC, "normalizer=none", "steps=20", "eval.every=10").stdout
    assert "from step 10" in said  # nothing has been learned, so the second evaluation ties
    last, fresh = (
        re.search(rf"{name} score .*return (\S+\d)", said)[1] for name in ("Last", "Its")
    )
    assert fresh != last


@pytest.mark.parametrize(("ignores_seed", "cut_after"), [(False, 10), (True, 0)])
def test_the_curriculum_needs_an_env_whose_seed_decides_its_start(cli, ignores_seed, cut_after):
    wrapper = ["+wrapper.deaf._target_=tests.commands.test_recipe.Unseeded", "env.wrappers=[deaf]"]
    cli.ok("train", *POINT, *TINY_SAC, *wrapper * ignores_seed, "steps=1", "run_dir=run")
    assert read_yaml(cli.cwd / "run/config.yaml")["curriculum"]["cut_after"] == cut_after


def test_a_run_resumes_exactly_after_it_has_settled_and_while_it_retries(cli):
    job = [*POINT, *TINY_SAC, "eval.every=0", "curriculum.cut_after=2", "curriculum.settle_after=2"]
    assert_resumes_exactly(cli, job, 510, 700)
    whole = Checkpoint.open(cli.cwd / "whole/checkpoints/last").read("weights.pt")
    for off in ("settle_after", "retry_share", "cut_after"):
        cli.ok("train", *job, f"curriculum.{off}=0", "steps=700", f"run_dir={off}")
        other = Checkpoint.open(cli.cwd / off / "checkpoints/last").read("weights.pt")
        with pytest.raises(AssertionError):
            assert_close(other, whole)
