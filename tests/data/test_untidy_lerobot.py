"""LeRobot folders that have been converted, merged, pruned or edited by hand."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fastwam.config.data import DataSettings
from fastwam.data import load_episodes
from fastwam.errors import InputError
from fastwam.training.data import load_data
from tests.data.layouts import (
    CAMERA,
    FPS,
    edit_info,
    random_columns,
    shade,
    write_lerobot,
    write_video,
)

WRITTEN = random_columns()
both_versions = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


def edit_listing(root, column, values):
    (file,) = (root / "meta/episodes").rglob("*.parquet")
    pq.write_table(pa.table(pq.read_table(file).to_pydict() | {column: values}), file)


def assert_reads(root, numbers=(0, 1, 2), **settings):
    episodes = load_data(DataSettings(str(root), 1, **settings))
    assert [episode.number for episode in episodes] == list(numbers)
    for episode in episodes:
        np.testing.assert_equal(episode.action["action"], WRITTEN[episode.number]["action"])
    return episodes


def assert_shades(episode, frames):
    colours = episode.frames[CAMERA].mean(axis=(1, 2))
    np.testing.assert_allclose(colours, [shade(frame) for frame in frames], atol=5)


@pytest.mark.parametrize("files", [[0, 0, 0], [1, 1, 0], [7, 7, 7]])
def test_rows_are_found_where_the_listing_points_elsewhere(tmp_path, caplog, files):
    edit_listing(write_lerobot(tmp_path, WRITTEN, "v3.0"), "data/file_index", files)
    assert_reads(tmp_path)
    assert len(caplog.records) == 1 and "is not where it is listed" in caplog.text


@both_versions
@pytest.mark.parametrize(
    "template",
    ["data\\{episode_index}.parquet", "{nothing}", "{0}", "{episode_index:9999999999}", None],
)
def test_files_are_found_under_a_wrong_template(tmp_path, caplog, version, template):
    write_lerobot(tmp_path, WRITTEN, version, codec="libx264")
    episodes = assert_reads(edit_info(tmp_path, data_path=template, video_path=template))
    assert_shades(episodes[2], range(12, 15))
    assert len(caplog.records) == 2


def test_rows_that_are_in_two_other_files_are_ambiguous(tmp_path):
    edit_listing(write_lerobot(tmp_path, WRITTEN, "v3.0"), "data/file_index", [0, 0, 0])
    folder = tmp_path / "data/chunk-000"
    (folder / "file-002.parquet").write_bytes((folder / "file-001.parquet").read_bytes())
    with pytest.raises(InputError, match=r"Episode 2 .* in both .*file-001.* and .*file-002"):
        load_episodes(tmp_path)


def test_a_videos_first_episode_is_not_given_the_video_before_it(tmp_path):
    write_lerobot(tmp_path, WRITTEN, "v3.0")
    for file, frames in enumerate((range(5), range(5, 15))):
        write_video(tmp_path / f"videos/{CAMERA}/chunk-000/file-00{file}.mp4", frames)
    times = {"from_timestamp": [0, 0, 7 / FPS], "to_timestamp": [5 / FPS, 7 / FPS, 10 / FPS]}
    for column, values in {**times, "file_index": [0, 0, 1]}.items():
        edit_listing(tmp_path, f"videos/{CAMERA}/{column}", values)
    assert_shades(load_episodes(tmp_path)[1], range(5, 12))

    edit_listing(tmp_path, f"videos/{CAMERA}/file_index", [0, 0, 0])
    with pytest.raises(InputError, match=r"frames that episode 0 has too.*exclude=\[1\]"):
        load_episodes(tmp_path)[1].frames[CAMERA]


def test_a_video_that_runs_on_gives_its_first_frames(tmp_path):
    write_lerobot(tmp_path, WRITTEN, codec="libx264")
    for number in (0, 1):
        write_video(tmp_path / f"videos/{CAMERA}/chunk-000/episode_00000{number}.mp4", range(2, 14))
    episodes = load_episodes(tmp_path)
    assert_shades(episodes[0], range(2, 7))
    assert_shades(episodes[1], range(2, 9))


def test_an_episode_keeps_its_number_once_another_is_deleted(tmp_path, caplog):
    listing = write_lerobot(tmp_path, WRITTEN) / "meta/episodes.jsonl"
    (tmp_path / "data/chunk-000/episode_000000.parquet").unlink()
    with pytest.raises(InputError, match=r"\(episode 0\) is missing.*'data.exclude=\[0\]'"):
        load_episodes(tmp_path)
    assert_reads(tmp_path, [1, 2], exclude=[0])

    listing.write_text("".join(listing.read_text().splitlines(keepends=True)[1:]))
    assert_reads(tmp_path, [1], episodes=[1])
    assert "total_episodes counts 3" in caplog.text
    assert_reads(tmp_path, [2], episodes=[1], version=1)  # as a stored run counted them
    with pytest.raises(InputError, match=r"data\.episodes lists 0, .* numbered from 1 to 2"):
        assert_reads(tmp_path, episodes=[0])


def test_a_bad_episode_of_one_pooled_set_is_left_out_as_its_message_says(tmp_path):
    bad = [*WRITTEN[:2], {**WRITTEN[2], "action": np.full((3, 2), np.nan)}]
    paths = [str(write_lerobot(tmp_path / name, x)) for name, x in {"a": WRITTEN, "b": bad}.items()]
    with pytest.raises(InputError, match=r"'data.exclude=\[b:2\]'"):
        load_data(DataSettings(paths, 1))
    assert [e.number for e in load_data(DataSettings(paths, 1, exclude=["b:2"]))] == [0, 1, 2, 0, 1]
    with pytest.raises(InputError, match="as a:3 or b:3"):
        load_data(DataSettings(paths, 1, exclude=[2]))


@pytest.mark.parametrize(("frames", "cause"), [([0, 1, 2, 3], None), ([0, 1, 0, 1], "two takes")])
def test_more_rows_than_the_listed_length_count_if_they_are_one_take(tmp_path, frames, cause):
    write_lerobot(tmp_path, [{"action": [0.0, 1.0, 2.0, 3.0], "frame_index": frames}])
    (tmp_path / "meta/episodes.jsonl").write_text('{"episode_index": 0, "length": 2}')
    if cause is None:
        assert load_episodes(tmp_path)[0].length == 4
    else:
        with pytest.raises(InputError, match=cause):
            load_episodes(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"fps": "30", "chunks_size": 2.0, "total_episodes": "3"},
        {"codebase_version": 2.1, "total_episodes": 1},
        {"codebase_version": "v3.0", "total_episodes": 50},
        {"chunks_size": 0, "total_episodes": None},
    ],
)
def test_an_edited_description_gives_the_same_episodes(tmp_path, changes):
    assert assert_reads(edit_info(write_lerobot(tmp_path, WRITTEN), **changes))[0].about.fps == 30


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "spell",
    [
        lambda rows: json.dumps(rows),
        lambda rows: "\n\n".join(json.dumps(row, indent=2) for row in rows[::-1]),
    ],
)
def test_a_listing_as_an_editor_saves_it_is_the_same_listing(tmp_path, encoding, spell):
    listing = write_lerobot(tmp_path, WRITTEN) / "meta/episodes.jsonl"
    rows = [json.loads(line) for line in listing.read_text().splitlines()]
    listing.write_text(spell(rows), encoding, newline="\r\n")
    assert_reads(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("episodes.jsonl", '{"episode_index": 0, "length": 5.5}', "line 1: length must be a whole"),
        (
            "episodes.jsonl",
            '\n{"episode_index": true, "length": 5}',
            "line 2: episode_index must be",
        ),
        ("episodes.jsonl", '{"length": 5}', "line 1 lacks episode_index"),
        ("episodes.jsonl", '{"length": 5, "length": 7}', "length is given twice"),
        ("episodes.jsonl", "3", "line 1 must be an object"),
        ("info.json", '{"features": []}', "features must be an object"),
        ("info.json", '{"features": {"a": 1}}', "features: a must be an object"),
        ("info.json", '{"features": {}, "fps": "30 Hz"}', "fps must be a number"),
        ("info.json", '{"features": {}}', "codebase_version"),
        ("info.json", '{"features": {},}', "cannot be read as JSON.*line 1"),
    ],
)
def test_a_description_that_cannot_be_used_names_its_key(tmp_path, file, text, cause):
    (write_lerobot(tmp_path, WRITTEN) / "meta" / file).write_text(text)
    with pytest.raises(InputError, match=cause) as error:
        load_episodes(tmp_path)
    assert "truncated" not in str(error.value)


@pytest.mark.parametrize(
    "names", [["a", "b"], [["a", "b"]], {"motors": ["a", "b"]}, {"b": 1, "a": 0}]
)
def test_joint_names_are_kept_in_each_of_their_forms(tmp_path, names):
    features = {"action": {"dtype": "float32", "shape": [2], "names": names}}
    features["observation.state"] = {"dtype": "float32", "shape": [3], "names": ["state"]}
    (first, *_) = load_episodes(edit_info(write_lerobot(tmp_path, WRITTEN), features=features))
    assert first.about.names == {"action": ["a", "b"]}


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        ({"bytes": png(np.full((8, 8), 900, np.uint16)), "path": "a.png"}, "depth"),
        ({"bytes": None, "path": "elsewhere.png"}, "missing"),
        (np.ones((8, 8, 3), np.uint8).tolist(), "unread"),
        (list(png(np.ones((8, 8), np.uint8))), "unread"),
    ],
)
def test_an_image_is_never_state_and_depth_is_never_a_colour_frame(tmp_path, cell, kind):
    write_lerobot(tmp_path, [{"action": [0.0, 1.0], CAMERA: [cell, cell]}], camera="image")
    features = {CAMERA: {"dtype": "image" if isinstance(cell, dict) else "uint8"}}
    (episode,) = load_episodes(edit_info(tmp_path, features=features))
    assert (episode.state, dict(episode.frames), episode.about.cameras) == ({}, {}, {CAMERA: kind})


@both_versions
def test_columns_with_other_names_are_listed_and_read_on_request(tmp_path, version):
    written = random_columns(sizes={"actions": 2, "joint_position": 7, "gripper_position": 1})
    (first, *_) = load_episodes(write_lerobot(tmp_path, written, version))
    assert (first.state, first.about.other_columns) == ({}, ["joint_position", "gripper_position"])
    (first, *_) = load_data(DataSettings(str(tmp_path), 1, state_keys=["joint_position"]))
    np.testing.assert_equal(first.state, {"joint_position": written[0]["joint_position"]})
    with pytest.raises(InputError, match="Did you mean joint_position"):
        load_data(DataSettings(str(tmp_path), 1, state_keys=["joint_positions"]))


def pooled(tmp_path, columns=WRITTEN, **changes):
    features = {"action": {"dtype": "float32", "names": ["lift", "grip"]}}
    first = edit_info(write_lerobot(tmp_path / "a", WRITTEN), features=features)
    second = edit_info(write_lerobot(tmp_path / "b", columns), **{"features": features} | changes)
    return load_data(DataSettings([str(first), str(second)], 1))


def test_sets_that_belong_together_are_pooled_without_a_word(tmp_path, caplog):
    assert len(pooled(tmp_path, random_columns((9, 4)), fps=29.97)) == 5
    assert not caplog.text


def test_pooled_sets_in_other_units_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"action in other units, in dimensions \[1\]"):
        pooled(tmp_path, [{**x, "action": x["action"] * [1, 100]} for x in WRITTEN])


def test_pooled_sets_at_other_rates_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a and .*b have rates of 30 and 10 .*allow=\[rates\]"):
        pooled(tmp_path, fps=10)


def test_pooled_sets_have_their_joints_matched_by_name(tmp_path):
    swapped = [{**x, "action": x["action"][:, ::-1]} for x in WRITTEN]
    names = {"action": {"dtype": "float32", "names": ["grip", "lift"]}}
    episodes = pooled(tmp_path, swapped, features=names)
    np.testing.assert_array_equal(episodes[3].action["action"], episodes[0].action["action"])


def test_a_camera_is_never_dropped_in_silence_for_its_dtype(tmp_path):
    write_lerobot(tmp_path, WRITTEN, codec="libx264")
    edit_info(tmp_path, features={CAMERA: {"dtype": " Video ", "shape": [32, 48, 3]}})
    assert CAMERA in load_episodes(tmp_path)[0].frames
    with pytest.raises(InputError, match="dtype must be video or image, not 'vidoe'"):
        load_episodes(edit_info(tmp_path, features={CAMERA: {"dtype": "vidoe"}}))
