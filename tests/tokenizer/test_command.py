import h5py
import numpy as np
import pytest

from fastwam.data import Episode, load_stats
from fastwam.data.split import hold_out
from fastwam.tokenizer import WaveletActionProcessor
from fastwam.training.tokenizer import spaced_chunks
from tests.tokenizer.chunks import arm

# Ten episodes of 40 steps, in units that differ a millionfold.
ACTIONS = (arm(10, horizon=40, size=3) * [2000, 0.002, 1] + [500, 0, 0]).astype(np.float32)
DATA = ("data.path=demos.hdf5", "data.horizon=8")


@pytest.fixture(scope="module")
def cli(module_cli):
    with h5py.File(module_cli.cwd / "demos.hdf5", "w") as file:
        for index, actions in enumerate(ACTIONS):
            file[f"data/demo_{index}/actions"] = actions
            file[f"data/demo_{index}/obs/joints"] = np.vstack([actions[:1], actions[:-1]])
    return module_cli


@pytest.fixture(scope="module")
def fitted(cli):
    return cli.ok("tokenizer", *DATA, "out=fitted")


def chunks_of(episodes):
    return ACTIONS[episodes][:, np.minimum(np.arange(40)[:, None] + range(8), 39)].reshape(-1, 8, 3)


def test_the_report_gives_held_out_errors_in_the_datas_units(cli, fitted):
    processor = WaveletActionProcessor.from_pretrained(cli.cwd / "fitted")
    low, high = np.quantile(ACTIONS.reshape(-1, 3), (0.01, 0.99), axis=0)
    held = chunks_of([4, 9])
    tokens = processor((held - low) / (high - low) * 2 - 1)
    error = (processor.decode(tokens) + 1) / 2 * (high - low) + low - held

    report = cli.json("fitted/report.json")
    (errors,) = report["errors"].values()
    np.testing.assert_allclose(errors["rmse"], np.sqrt(np.mean(error**2, (0, 1))), rtol=0.02)
    assert report["tokens_per_chunk"] == pytest.approx(np.mean([*map(len, tokens)]), rel=0.02)
    assert f"Tokens per chunk  {report['tokens_per_chunk']:.1f}" in fitted.stdout
    assert (cli.cwd / "fitted/round_trip.png").read_bytes().startswith(b"\x89PNG")


def test_the_folder_says_how_the_chunks_were_normalised(cli, fitted):
    (stats,) = load_stats(cli.cwd / "fitted/stats.json")["action"].values()
    np.testing.assert_allclose(stats["global_q99"], np.quantile(ACTIONS, 0.99, (0, 1)), rtol=1e-5)
    assert cli.json("fitted/normalizer.json")["mode"] == "q01/q99"


def test_the_configs_defaults_are_those_of_fit(cli, fitted):
    saved, own = cli.json("fitted/action_tokenizer.json"), WaveletActionProcessor.fit(arm(9))
    for name in ("scale", "token_cost", "overflow"):
        assert saved[name] == getattr(own, name)


def test_the_classic_setting_replaces_a_folder_only_on_request(cli):
    (cli.cwd / "taken").mkdir()
    (cli.cwd / "taken/tokenizer.json").write_text("mine")
    assert "overwrite=true" in cli.refused("tokenizer", *DATA, "out=taken")
    assert (cli.cwd / "taken/tokenizer.json").read_text() == "mine"

    relative = "data.transforms=[{type:relative_joints}]"
    cli.ok("tokenizer", *DATA, "tokenizer=classic", relative, "out=taken", "overwrite=true")
    transform = cli.json("taken/action_tokenizer.json")["transform"]
    assert (transform["wavelet"], transform["level"]) == ("db1", 2)
    (errors,) = cli.json("taken/report.json")["errors"].values()
    np.testing.assert_allclose(errors["range"], np.ptp(ACTIONS[[4, 9]], (0, 1)), rtol=1e-4)
    assert (np.array(errors["rmse"]) < 0.05 * np.ptp(ACTIONS, (0, 1))).all()


def test_a_saved_tokenizer_is_measured_without_fitting(cli, fitted):
    cli.ok("tokenizer", *DATA, "tokenizer.path=fitted", "tokenizer.scale=1", "run_dir=again")
    assert cli.json("again/tokenizer/report.json") == cli.json("fitted/report.json")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["normalizer=running"], "needs a fixed normalizer"),
        (["tokenizer.scale=5000"], "Lower scale"),
        (["tokenizer.path=fitted", "data.horizon=4"], "shape (8, 3), but data.horizon"),
    ],
)
def test_a_mistake_prints_one_line_and_writes_nothing(cli, fitted, overrides, message):
    assert message in cli.refused("tokenizer", *DATA, *overrides, "out=none", "run_dir=none_run")
    assert not list(cli.cwd.glob("none*"))


def counting(start, stop):
    return Episode({"a": np.arange(start, stop)[:, None]}, {"s": -np.arange(start, stop)[:, None]})


@pytest.mark.parametrize(("count", "held"), [(11, [4, 9]), (5, [4]), (2, [1])])
def test_every_fifth_episode_is_held_out_or_else_the_last(count, held):
    parts = hold_out([counting(i, i + 1) for i in range(count)], every=5)
    found = [[episode.action["a"].item() for episode in part] for part in parts]
    assert found == [sorted(set(range(count)) - set(held)), held]


def test_a_single_episode_holds_out_its_end():
    (first,), (last,) = hold_out([counting(0, 10)], every=5)
    assert (first.length, last.action["a"].ravel().tolist()) == (8, [8, 9])


def test_spaced_chunks_span_the_episodes_and_keep_their_states():
    chunks, state = spaced_chunks([counting(0, 4), counting(4, 7)], 2, (), most=3)
    assert chunks["a"][..., 0].tolist() == [[0, 1], [3, 3], [6, 6]]
    assert state["s"].ravel().tolist() == [0, -3, -6]
