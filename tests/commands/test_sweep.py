import json
import os
import signal
import socket
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch
import yaml

from fastwam.runs.machine import usable_cores
from tests.commands.test_resume import contents, fault
from tests.commands.test_train import weights
from tests.toy import POINT, TINY_BC, TINY_SAC, write_demonstrations

JOB = [*POINT, "env.id=tests.toy:Point-v0", *TINY_SAC, "steps=100", "eval.every=50"]


def ray_is_safe():
    """Ray binds outside loopback and asks cloud metadata addresses, unless it is shut in."""
    bootstrap = Path.home() / "ray_bootstrap_config.yaml"
    return (
        find_spec("hydra_plugins.hydra_ray_launcher") is not None
        and [name for _, name in socket.if_nameindex()] == ["lo"]
        and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"
        and os.environ.get("RAY_USAGE_STATS_ENABLED") == "0"
        and bootstrap.exists()
    )


@pytest.fixture(scope="module")
def alone(module_cli):
    for seed in (0, 1):
        module_cli.ok("train", *JOB, f"seed={seed}", f"run_dir={seed}")
    return [weights(module_cli.cwd / str(seed)) for seed in (0, 1)]


def assert_as_alone(sweep, alone):
    torch.testing.assert_close([weights(sweep / job) for job in "01"], alone, rtol=0, atol=0)


@pytest.mark.parametrize(
    "launcher",
    [
        "basic",
        "joblib",
        "submitit_local",
        pytest.param(
            "ray", marks=pytest.mark.skipif(not ray_is_safe(), reason="Run .ci/ray for this.")
        ),
    ],
)
def test_a_sweep_gives_what_its_jobs_give_alone(cli, alone, launcher):
    cli.ok("train", "-m", *JOB, "seed=0,1", f"hydra/launcher={launcher}")
    (sweep,) = (cli.cwd / "outputs").iterdir()
    assert_as_alone(sweep, alone)
    cores = cli.json(sweep / "0/provenance.json")["hardware"]["cores"]
    assert cores == (usable_cores() if launcher == "basic" else 1)


def test_a_crash_or_a_bad_value_fails_only_its_own_job(cli):
    swept = ["+env.kwargs.fault=exit,none", "+env.kwargs.fault_at=5", "algo.gamma=2,0.9"]
    done = cli.start(
        "train", "-m", *JOB, *swept, "hydra/launcher=joblib", "hydra.sweep.dir=s"
    ).wait()
    assert done.code == 1
    results = [cli.json(f"s/{job}/result.json") for job in range(4)]
    assert [result["status"] for result in results] == ["failed"] * 3 + ["finished"]
    assert "algo.gamma must be" in results[0]["error"]
    assert "died with exit code 1" in results[1]["error"]
    assert "Traceback" not in done.stderr


def test_a_repeated_sweep_skips_finished_jobs_and_resumes_the_rest(cli, alone):
    (cli.cwd / "sent_0").touch()
    stop = fault("SIGTERM", 65, "sent_${seed}")
    command = ["train", "-m", *JOB, *stop, "hydra.sweep.dir=s"]
    assert cli.start(*command, "seed=0,1").wait().code == 128 + signal.SIGTERM
    assert cli.json("s/1/result.json")["status"] == "interrupted"

    first = contents(cli.cwd / "s/0")
    assert "Resuming at step 65" in cli.ok(*command, "seed=0,1").stdout
    assert_as_alone(cli.cwd / "s", alone)
    assert "holds a different job (seed from 0 to 7" in cli.start(*command, "seed=7").wait().stderr
    assert contents(cli.cwd / "s/0") == first


def test_a_job_that_submitit_requeues_resumes(cli):
    overrides = [*JOB, "steps=600", "eval.every=0", "checkpoint.every=50"]
    cli.ok("train", *overrides, "run_dir=alone")
    sweep = cli.start(
        "train", "-m", *overrides, "hydra/launcher=submitit_local", "hydra.sweep.dir=s"
    )
    while sweep.process.is_alive() and not (cli.cwd / "s/0/checkpoints/last").exists():
        time.sleep(0.02)
    (controller,) = (cli.cwd / "s/.submitit").glob("[0-9]*")  # its job id is its process id
    (task,) = psutil.Process(int(controller.name)).children()
    task.send_signal(signal.SIGUSR2)  # as SLURM warns of pre-emption

    assert sweep.wait().code == 0, sweep.stderr
    assert len(json.loads((cli.cwd / "s/0/provenance.json").read_text())["resumed"]) == 1
    torch.testing.assert_close(weights(cli.cwd / "s/0"), weights(cli.cwd / "alone"), rtol=0, atol=0)


def test_a_search_outlives_a_diverged_trial_and_names_the_best(cli):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4"]
    space = ["algo.n_atoms=1", "algo.learning_rate=choice(1e30,0.01)"]
    done = cli.ok("train", "-m", *JOB, *search, *space, "hydra.sweep.dir=s")
    results = [cli.json(f"s/{job}/result.json") for job in range(4)]
    assert "failed" in [result["status"] for result in results]
    finished = [result for result in results if result["status"] == "finished"]
    best = max(result["success_final"] for result in finished)
    named = yaml.safe_load((cli.cwd / "s/optimization_results.yaml").read_text())
    assert named["best_value"] == pytest.approx(best, abs=1e-4)  # the return breaks ties
    assert "Best parameters" in done.stdout


def test_a_search_without_a_simulator_lowers_the_held_out_error(cli):
    write_demonstrations(cli.cwd / "demos.hdf5", episodes=5)
    job = ["env=none", "algo=bc", *TINY_BC, "data.path=demos.hdf5", "steps=5"]
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "seed=choice(0,1)"]
    cli.ok("train", "-m", *job, *search, "hydra.sweep.dir=s")
    named = yaml.safe_load((cli.cwd / "s/optimization_results.yaml").read_text())
    assert named["best_value"] == -cli.json("s/0/result.json")["metrics"]["action_error"]["mean"]
