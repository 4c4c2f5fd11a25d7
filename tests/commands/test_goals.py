import pytest

from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import POINT, TINY_SAC, TINY_STOCK

GOALS = [*POINT, "env.id=GoalPoint-v0"]


def test_hindsight_learns_a_sparse_goal_that_sac_alone_does_not_in_that_time(cli):
    job = [*GOALS, "algo=sac_her", "steps=2000", "algo.net_arch=[64,64]", "eval.episodes=20"]
    job += ["algo.learning_starts=1000"]
    for share in (0.8, 0):
        cli.ok(
            "train", *job, "eval.every=2000", f"algo.hindsight_share={share}", f"run_dir={share}"
        )
    assert cli.json("0.8/result.json")["success_final"] >= 0.9
    assert cli.json("0/result.json")["success_final"] <= 0.5


@pytest.mark.parametrize(
    "algo",
    [
        ["algo=sac_her", *TINY_SAC],
        [
            *("algo=sb3_sac", *TINY_STOCK, "algo.learning_starts=30", "algo.buffer_size=70"),
            "+algo.replay_buffer_class=HerReplayBuffer",
            "+algo.replay_buffer_kwargs.copy_info_dict=true",
        ],
    ],
)
def test_a_run_with_hindsight_resumes_exactly_and_replays(cli, algo):
    assert_resumes_exactly(cli, [*GOALS, *algo], 52, 100)
    cli.ok("eval", "checkpoint=broken", "episodes=1", "video.episodes=0")
