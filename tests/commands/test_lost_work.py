"""Ways in which a run, or a file that a command replaces, could be lost."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import fastwam
from tests.commands.test_resume import contents, fault
from tests.forked import limit_file_size
from tests.toy import POINT, TINY_BC, TINY_SAC, point_clips, write_demonstrations, write_video

RUN = ["train", *POINT, *TINY_SAC, "steps=100", "eval.every=40", "run_dir=run"]


def wait_for(condition, command):
    while command.process.is_alive() and not condition():
        time.sleep(0.01)


def test_a_hangup_saves_the_run_unless_it_was_ignored_from_the_start(cli):
    cli.prepare = (signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    stopped = cli.start(*RUN, *fault("SIGHUP", 65, "sent")).wait()
    assert stopped.code == 128 + signal.SIGHUP
    assert cli.json("run/checkpoints/last/checkpoint.json")["step"] == 65

    cli.prepare = (signal.signal, signal.SIGHUP, signal.SIG_IGN)  # as nohup does
    cli.ok(*RUN, *fault("SIGHUP", 65, "sent_again"), "run_dir=nohup")
    assert (cli.cwd / "sent_again").exists()
    assert cli.json("nohup/result.json")["steps"] == 100


def test_a_run_trains_on_once_its_stdout_is_closed(cli):
    command = [sys.executable, "-c", "import tests.toy, fastwam.cli; fastwam.cli.main()", *RUN]
    options = {"cwd": cli.cwd, "env": os.environ | cli.environ, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as job:
        job.stdout.readline()
        job.stdout.close()
    assert job.returncode == 0
    assert "Finished after 100 steps" in (cli.cwd / "run/train.log").read_text()


@pytest.mark.parametrize(("every", "saves"), [(10_000, True), (0, False)])
def test_the_clock_saves_a_run_of_few_slow_steps(cli, every, saves):
    write_demonstrations(cli.cwd / "demos.hdf5")
    overrides = ["algo=bc", *TINY_BC, "data.path=demos.hdf5", "steps=9000", "eval.every=5"]
    timing = ["checkpoint.seconds=1e-6", f"checkpoint.every={every}"]
    job = cli.start("train", *POINT, *overrides, *timing, "run_dir=run")
    wait_for(lambda: "Step 10:" in job.stdout, job)
    job.process.kill()
    job.wait()
    assert any(cli.cwd.glob("run/checkpoints/*last*")) == saves


@pytest.mark.parametrize("is_from_the_first_release", [False, True])
def test_a_run_whose_last_checkpoint_is_gone_is_refused_and_kept(cli, is_from_the_first_release):
    cli.ok(*RUN)
    shutil.rmtree(cli.cwd / "run/checkpoints")
    (cli.cwd / "run" / (".saved" if is_from_the_first_release else "result.json")).unlink()
    before = contents(cli.cwd / "run")
    assert "checkpoints/last is gone" in cli.refused("train", "resume=run", "steps=200")
    assert contents(cli.cwd / "run") == before


@pytest.mark.parametrize("more", [[], ["eval.every=0"]])
def test_a_damaged_best_checkpoint_does_not_stop_a_run(cli, more):
    cli.ok(*RUN)
    os.truncate(cli.cwd / "run/checkpoints/best/weights.pt", 9)
    assert "best is damaged" in cli.ok("train", "resume=run", "steps=130", *more).stdout
    assert cli.json("run/result.json")["status"] == "finished"
    assert more or cli.json("run/checkpoints/best/checkpoint.json")["step"] > 100


def test_a_policy_loads_once_its_resume_file_is_deleted(cli):
    cli.ok(*RUN)
    last = cli.cwd / "run/checkpoints/last"
    action, _ = fastwam.load_policy(last).predict([0.5, 7])
    (last / "resume.pt").unlink()
    assert fastwam.load_policy(last).predict([0.5, 7])[0] == action
    assert "resume.pt is missing" in cli.refused("train", "resume=run", "steps=200")


def test_a_hung_worker_is_named_and_does_not_outlast_a_stop(cli):
    workers = ["env.id=tests.toy:Point-v0", "n_envs=2", "subprocess=true", "checkpoint.every=20"]
    job = cli.start(*RUN, *workers, *fault("hang", 25, "hung"))
    wait_for((cli.cwd / "hung").exists, job)
    job.process.terminate()
    assert job.wait(60).code == 128 + signal.SIGTERM
    assert "has not finished its step" in job.stdout
    assert cli.json("run/result.json")["steps"] == 40


SHORT = ["env.task=reach-v3", "keep_failures=true"]
WRITERS = {
    "collect": ["collect", *SHORT, "episodes=3", "out=out/demos.hdf5"],
    "reward": ["reward", "data.path=videos", "reward.size=32", "reward.steps=2", "out=out"],
    "tokenizer": ["tokenizer", "data.path=demos.hdf5", "out=out"],
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_old_output_whole_and_nothing_else(cli, name):
    write_demonstrations(cli.cwd / "demos.hdf5")
    (cli.cwd / "videos").mkdir()
    for index, clip in enumerate(point_clips(3)):
        write_video(cli.cwd / f"videos/{index}.mp4", clip)
    cli.ok(*WRITERS[name])
    (cli.cwd / "out/notes.txt").write_text("mine")
    before = contents(cli.cwd / "out")

    cli.prepare = (limit_file_size, 15_000)
    assert "cannot be written, and is as it was" in cli.refused(*WRITERS[name], "overwrite=true")
    assert contents(cli.cwd / "out") == before
    cli.prepare = None
    cli.ok(*WRITERS[name], "overwrite=true")
    assert sorted((cli.cwd / "out").iterdir()) == sorted(before)


def test_a_stopped_recording_leaves_no_file(cli):
    (cli.cwd / "out").mkdir()
    job = cli.start("collect", *SHORT, "episodes=9999", "out=out/demos.hdf5")
    wait_for(lambda: any(cli.cwd.glob("out/**/*.hdf5")), job)
    job.process.terminate()
    assert job.wait().code == 128 + signal.SIGTERM
    assert not list((cli.cwd / "out").iterdir())
