import os
import re
import time

import numpy as np
import pytest

from fastwam import load_policy
from fastwam.control import connect
from fastwam.serving.trials import Trials, winner
from tests.forked import read_from
from tests.serving.robots import write_arm


def compare(rates, generator):
    """Return the winner and the trials of each that it took."""
    pairs = [tuple(pair) for pair in (generator.random((100, 2)) < rates).tolist()]
    verdicts = ((winner(pairs[:count], 0.05), count) for count in range(1, 101))
    return next(((side, count) for side, count in verdicts if side is not None), (None, 100))


def test_equals_rarely_have_a_winner_and_a_clear_gap_is_found_in_few_trials():
    generator = np.random.default_rng(0)
    assert np.mean([compare((0.5, 0.5), generator)[0] is not None for _ in range(400)]) <= 0.05
    sides, counts = zip(*(compare((0.5, 0.8), generator) for _ in range(400)), strict=True)
    assert 0 not in sides and np.median(counts) <= 40


def test_each_pair_has_both_policies_in_an_order_that_varies(tmp_path):
    order = np.reshape([Trials(tmp_path, 3, []).policy_of(n) for n in range(200)], (100, 2))
    assert (order.sum(1) == 1).all() and 35 < order[:, 0].sum() < 65


@pytest.fixture
def runs(cli):
    write_arm(cli.cwd / "arm")
    job = ["train", "env=none", "algo=bc", "data.path=arm", "data.by_task=false", "steps=1"]
    for seed, name in enumerate(("good", "poor")):
        cli.ok(*job, "eval.every=0", f"seed={seed}", f"run_dir={name}")
    os.mkfifo(cli.cwd / "keys")
    cli.prepare = (read_from, cli.cwd / "keys")
    return load_policy(cli.cwd / "good").chunk([0.1, 0.2])


def play(cli, command, good_chunk, trials):
    """Be the robot and the person, for whom only the good policy succeeds."""
    with (cli.cwd / "keys").open("w", buffering=1) as keys:
        for trial in range(trials):
            if not trial:
                keys.write("s\n")  # by mistake, before any robot has run
            while command.stdout.count("Type s") <= trial + 1 and command.process.is_alive():
                time.sleep(0.01)
            if not command.process.is_alive():
                break
            if not trial:
                _, ask = connect(re.search(r"ws://\S+\d", command.stdout)[0])
            is_good = np.allclose(ask({"observation": np.float32([0.1, 0.2])}), good_chunk)
            keys.write(" S\n" if is_good else "f\n")
    assert command.wait().code == 0, command.stderr
    return command.stdout


def test_blind_trials_keep_every_answer_resume_and_name_the_better_policy(cli, runs):
    first = play(
        cli,
        cli.start("trials", "checkpoint=[poor,good]", "limits.speed=inf", "port=0", "run_dir=out"),
        runs,
        5,
    )
    assert "fastwam trials resume=out" in first and "good" not in first
    assert len(cli.jsonl("out/trials.jsonl")) == 5
    assert "good/checkpoints/last is better" in play(
        cli, cli.start("trials", "resume=out"), runs, 99
    )
    result = cli.json("out/result.json")
    assert result["successes"] == [0, result["trials"]] and result["trials"] == 8
