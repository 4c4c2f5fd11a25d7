"""The default recipe of `algo=sac`, as a whole."""

import pytest
from torch.testing import assert_close

from fastwam.runs.checkpoint import Checkpoint
from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import POINT, TINY_SAC


def test_the_default_recipe_needs_few_steps_to_close_a_window(cli):
    """It needs about 3,000 steps. The rest is room for other processors' rounding."""
    job = ["env.task=window-close-v3", "steps=8000", "eval.every=1000", "video.episodes=0"]
    cli.ok("train", *job, "eval.stop_at=0.8", "eval.confirm_episodes=0", "run_dir=run")
    assert cli.json("run/result.json")["solved"]


def test_a_run_resumes_exactly_after_it_has_settled_and_while_it_retries(cli):
    job = [*POINT, *TINY_SAC, "eval.every=0", "curriculum.cut_after=2", "curriculum.settle_after=2"]
    assert_resumes_exactly(cli, job, 510, 700)
    whole = Checkpoint.open(cli.cwd / "whole/checkpoints/last").read("weights.pt")
    for off in ("settle_after", "retry_share", "cut_after"):
        cli.ok("train", *job, f"curriculum.{off}=0", "steps=700", f"run_dir={off}")
        other = Checkpoint.open(cli.cwd / off / "checkpoints/last").read("weights.pt")
        with pytest.raises(AssertionError):
            assert_close(other, whole)
