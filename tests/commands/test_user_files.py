"""Config files as people leave them, and files that no command may write over."""

import resource
import shutil

import pytest
from hydra import compose, initialize_config_dir

from fastwam.config import files, sweep  # noqa: F401  (registers the launchers' resolvers)
from fastwam.config.overrides import prepare_overrides
from fastwam.errors import InputError
from fastwam.runs.checkpoint import Checkpoint, save_checkpoint
from fastwam.runs.installation import CONF
from tests.toy import POINT, TINY_BC, TINY_STOCK, write_demonstrations

STOCK = [*POINT, "algo=sb3_sac", *TINY_STOCK, "algo.buffer_size=100", "normalizer=none", "steps=10"]


def composed(*overrides):
    files.register()
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("train", prepare_overrides("train", overrides), return_hydra_config=True)


@pytest.fixture
def experiment(tmp_path):
    def experiment(text):
        (tmp_path / "experiment").mkdir(exist_ok=True)
        (tmp_path / "experiment/mine.yaml").write_text(text)
        return composed(f"hydra.searchpath=['file://{tmp_path}']", "experiment=mine")

    return experiment


def test_a_bare_section_changes_nothing_and_a_bare_value_is_null(experiment):
    config = experiment("limits:\nenv:\nwrapper:\n  camera:\neval:\n  stop_at:\nsteps: 7\n")
    plain = composed()
    assert (config.limits, config.env, config.wrapper) == (plain.limits, plain.env, plain.wrapper)
    assert (config.eval.stop_at, config.steps) == (None, 7)


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "mine.yaml is empty"), ("steps=7", "key: value")]
)
def test_an_experiment_without_settings_is_refused(experiment, text, cause):
    with pytest.raises(InputError, match=cause):
        experiment(text)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("limits=null", "limits is a section"),
        ("env=gym env._target_=needy.Env", "No module named 'absent_driver'"),
        ("env=none env.real=true", "no env._target_"),
    ],
)
def test_a_message_names_the_cause(cli, overrides, cause):
    (cli.cwd / "needy.py").write_text("import absent_driver")
    assert cause in cli.refused("train", *overrides.split())


@pytest.mark.parametrize(
    ("overrides", "gpus"),
    [
        ("hydra/launcher=submitit_slurm", None),
        ("hydra/launcher=submitit_slurm device=cuda", 1),
        ("hydra/launcher=submitit_slurm device=cuda hydra.launcher.gres=gpu:a100:1", None),
        ("hydra/launcher=submitit_local device=cuda:1", 2),
    ],
)
def test_a_launcher_asks_for_the_gpu_that_the_job_needs(overrides, gpus):
    assert composed(*overrides.split()).hydra.launcher.gpus_per_node == gpus


def test_statistics_replace_a_file_only_when_asked_to(cli):
    write_demonstrations(cli.cwd / "demos.hdf5")
    (cli.cwd / "mine.json").write_text("{}")
    command = ["stats", "data.path=demos.hdf5", "out=mine.json"]
    assert "overwrite=true" in cli.refused(*command)
    assert cli.json("mine.json") == {}
    cli.ok(*command, "overwrite=true")
    assert "action" in cli.json("mine.json")


def test_a_sweep_leaves_a_numbered_folder_that_is_not_its_own(cli):
    (cli.cwd / "sweep/0").mkdir(parents=True)
    (cli.cwd / "sweep/0/config.yaml").write_text("mine")
    assert "is not empty" in cli.start("train", "-m", *STOCK, "hydra.sweep.dir=sweep").wait().stderr
    assert [file.read_text() for file in (cli.cwd / "sweep/0").iterdir()] == ["mine"]


def test_resuming_on_a_full_disk_says_so_and_loses_nothing(cli):
    cli.ok("train", *STOCK, "run_dir=run")
    before = cli.json("run/result.json")
    cli.prepare = (resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    assert "cannot be written: File too large" in cli.refused("train", "resume=run", "steps=20")
    assert cli.json("run/result.json") == before


def test_a_run_without_a_save_starts_again_only_from_the_same_parent(cli):
    write_demonstrations(cli.cwd / "demos.hdf5")
    job = ["train", "env=none", "algo=bc", *TINY_BC, "data.path=demos.hdf5", "eval.every=0"]
    cli.ok(*job, "steps=2", "run_dir=parent")
    cli.ok(*job, "steps=2", "init=parent", "run_dir=child")
    shutil.rmtree(cli.cwd / "child/checkpoints")
    for name in (".saved", "result.json"):
        (cli.cwd / "child" / name).unlink()
    shutil.copytree(cli.cwd / "child", cli.cwd / "twin")
    cli.ok("train", "resume=twin")
    cli.ok("train", "resume=parent", "steps=4")
    assert "That policy has changed since" in cli.refused("train", "resume=child")


def test_a_checkpoint_that_is_replaced_is_not_read_half_old_and_half_new(tmp_path):
    save_checkpoint(tmp_path / "last", {"a.json": 1}, {})
    opened = Checkpoint.open(tmp_path / "last")
    save_checkpoint(tmp_path / "last", {"a.json": 2}, {})
    with pytest.raises(InputError, match="was replaced"):
        opened.read("a.json")
