import os
import socket

import pytest
from mlflow import MlflowClient, environment_variables

from fastwam.runs.files import read_json
from fastwam.runs.trackers import Tracker, check_tracker
from tests.toy import SEEN_POINT, TINY_SAC

JOB = ["train", *SEEN_POINT, *TINY_SAC, "normalizer=none", "eval.every=20", "run_dir=run"]
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}


@pytest.fixture(autouse=True)
def at_home(cli, monkeypatch):
    folders = (f"WANDB_{kind}_DIR" for kind in ("CACHE", "CONFIG", "DATA"))
    cli.environ |= QUIET | dict.fromkeys(folders, str(cli.cwd / "wandb"))
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


def train_and_resume(cli, tracker):
    for command in ([*JOB, "steps=40", f"tracker={tracker}"], ["train", "resume=run", "steps=60"]):
        assert "Warning" not in cli.ok(*command, "video.episodes=1").stdout
    return cli.json("run/trackers.json")[tracker]


def test_mlflow_gets_one_record_of_a_resumed_run(cli):
    cli.environ["MLFLOW_TRACKING_URI"] = store = (cli.cwd / "store").as_uri()
    name, client = train_and_resume(cli, "mlflow"), MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("fastwam").experiment_id])
    assert (run.info.run_id, run.info.status) == (name, "FINISHED")
    assert run.data.params["algo.batch_size"] == "16"
    sent = {each.step: each.value for each in client.get_metric_history(name, "eval/return_mean")}
    assert sent == {x["step"]: x["return_mean"] for x in cli.jsonl("run/evaluations.jsonl")}
    assert client.list_artifacts(name, "eval/video")[0].path.endswith(".mp4")


def test_wandb_gets_both_parts_of_a_resumed_run_under_one_id(cli):
    name = train_and_resume(cli, "wandb")
    parts = list((cli.cwd / "run/wandb").glob(f"offline-run-*-{name}"))
    assert len(parts) == 2
    for part in parts:
        record = (part / f"run-{name}.wandb").read_bytes()
        assert b"algo.batch_size" in record
        assert b"eval/return_mean" in record
        assert list(part.rglob("*.mp4"))


def test_training_goes_on_while_the_tracker_is_down(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cli.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        cli.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
        said = cli.ok(*JOB, "steps=40", "tracker=mlflow").stdout
    assert said.count("mlflow failed, and training goes on") == 1
    assert "did not reach mlflow" in said
    assert cli.json("run/result.json")["status"] == "finished"


def test_an_unknown_tracker_is_refused(cli):
    assert "Did you mean wandb?" in cli.refused(*JOB, "tracker=wand")


def test_mlflows_default_store_needs_no_setting(cli):
    cli.ok(*JOB, "steps=40", "tracker=mlflow")
    client = MlflowClient(f"sqlite:///{cli.cwd}/mlflow.db")
    assert client.get_metric_history(cli.json("run/trackers.json")["mlflow"], "eval/return_mean")


def test_a_store_that_can_never_work_is_refused_before_training(cli):
    cli.environ["MLFLOW_TRACKING_URI"] = "nonsense://store"
    assert "MLFLOW_TRACKING_URI=nonsense" in cli.refused(*JOB, "steps=40", "tracker=mlflow")
    assert not (cli.cwd / "run").exists()


def test_a_rejected_record_holds_up_no_later_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    tracker = Tracker("mlflow", tmp_path, {"limits.low.arm[0]": 1})
    tracker.add_video("eval/video", tmp_path / "deleted.mp4", 1)
    tracker.write({"eval_success/Pick it up, then stop!": 0.5, "loss": 2.0}, {}, 2)
    tracker.close()
    data = MlflowClient().get_run(read_json(tmp_path / "trackers.json")["mlflow"]).data
    assert data.metrics == {"eval_success/Pick it up_ then stop_": 0.5, "loss": 2.0}
    assert data.params == {"limits.low.arm_0_": "1"}


def test_telemetry_is_turned_off(monkeypatch):
    for name in ("MLFLOW_DISABLE_TELEMETRY", "WANDB_ERROR_REPORTING"):
        monkeypatch.delenv(name)
    check_tracker("wandb")
    assert environment_variables.MLFLOW_DISABLE_TELEMETRY.get()
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"
