import io

import numpy as np
import pytest
from PIL import Image

from fastwam.data import load_episodes
from fastwam.errors import InputError
from tests.data.layouts import CAMERA, random_columns, shade, write_lerobot, write_video

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
LAST_FILE = {"v2.1": "chunk-001/episode_000002.parquet", "v3.0": "chunk-000/file-001.parquet"}
both_versions = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
@pytest.mark.parametrize("fixed_size", [False, True])
@pytest.mark.parametrize(
    ("actions", "states"),
    [
        (["action"], ["observation.state"]),
        (["actions"], ["state"]),
        (["action.left", "action.right"], ["state.left", "state.right"]),
    ],
)
def test_every_version_and_naming_gives_the_values_written(
    tmp_path, version, fixed_size, actions, states
):
    written = random_columns(sizes=dict.fromkeys([*actions, *states, "timestamp"], 3))
    episodes = load_episodes(write_lerobot(tmp_path, written, version, fixed_size))
    assert episodes.env is None
    for episode, columns in zip(episodes, written, strict=True):
        np.testing.assert_equal(episode.action, {key: columns[key] for key in actions})
        np.testing.assert_equal(episode.state, {key: columns[key] for key in states})
        assert episode.action[actions[0]].dtype == np.float32
        assert not episode.frames  # the camera is declared, but no video came with it


@both_versions
def test_scalars_servo_units_and_shuffled_rows_are_read(tmp_path, version):
    columns = {
        "action": [[3000, 1], [1000, 2], [2000, 3]],
        "state.gripper": [0.75, 0.25, 0.5],
        "observation.note": ["c", "a", "b"],
        "frame_index": [2, 0, 1],
        "next.reward": [1.0, 0.0, 0.5],
        "next.done": [True, False, False],
    }
    (episode,) = load_episodes(write_lerobot(tmp_path, [columns], version))
    assert episode.action["action"].tolist() == [[1000, 2], [2000, 3], [3000, 1]]
    np.testing.assert_equal(episode.state, {"state.gripper": [[0.25], [0.5], [0.75]]})
    assert episode.reward.tolist() == [0.0, 0.5, 1.0]
    assert episode.terminated


@pytest.mark.parametrize(
    ("version", "codec"), [("v2.1", "libx264"), ("v3.0", "libx264"), ("v3.0", "libaom-av1")]
)
def test_each_episode_gets_exactly_its_own_video_frames(tmp_path, version, codec):
    episodes = load_episodes(write_lerobot(tmp_path, random_columns(), version, codec=codec))
    videos = [episode.frames[CAMERA] for episode in episodes]
    assert [video.shape for video in videos] == [(length, 32, 48, 3) for length in (5, 7, 3)]
    colours = np.concatenate(videos).mean(axis=(1, 2))
    np.testing.assert_allclose(colours, [shade(frame) for frame in range(15)], atol=5)


@both_versions
def test_images_inside_the_table_are_frames(tmp_path, version):
    def png(frame):
        file = io.BytesIO()
        Image.fromarray(np.tile(shade(frame), (32, 48, 1))).save(file, "PNG")
        return {"bytes": file.getvalue(), "path": "frame.png"}

    written = [{"action": [0.0, 1.0], CAMERA: [png(n), png(n + 1)]} for n in (0, 2)]
    episodes = load_episodes(write_lerobot(tmp_path, written, version, camera="image"))
    np.testing.assert_equal(episodes[1].frames[CAMERA][:, 0, 0], [shade(2), shade(3)])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda video: video.unlink(), "is missing"),
        (lambda video: video.write_bytes(LFS_POINTER), "Git LFS pointer"),
        (lambda video: video.write_bytes(video.read_bytes()[:200]), "may be truncated"),
        (lambda video: write_video(video, range(6)), "has 6 frames for 7 steps"),
    ],
)
def test_a_bad_video_is_reported_only_when_asked_for(tmp_path, damage, message):
    write_lerobot(tmp_path, random_columns((2, 7)), codec="libx264")
    damage(tmp_path / f"videos/{CAMERA}/chunk-000/episode_000001.mp4")
    frames = load_episodes(tmp_path)[1].frames
    assert CAMERA in frames
    with pytest.raises(InputError, match=rf"episode_000001.mp4 \(episode 1\).*{message}") as error:
        frames[CAMERA]
    assert "\n" not in str(error.value)


@both_versions
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(LFS_POINTER), "Git LFS pointer"),
        (lambda file: file.write_bytes(file.read_bytes()[:-50]), "may be truncated"),
        (lambda file: file.write_bytes(b""), "may be truncated"),
    ],
)
def test_a_bad_table_names_the_file_and_the_episode(tmp_path, version, damage, message):
    damage(write_lerobot(tmp_path, random_columns(), version) / "data" / LAST_FILE[version])
    with pytest.raises(InputError, match=rf"{LAST_FILE[version]} \(episode 2\).*{message}"):
        load_episodes(tmp_path)


@both_versions
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.0, np.nan], "action is NaN or infinite at step 1, dimension 1"),
        ([1e300, 0.0], "action is NaN or infinite at step 1, dimension 0"),
        ([0.0, None], "action is NaN or infinite at step 1, dimension 1"),
        ([0.0], "action has rows of 1 to 2 values"),
        (None, "action has rows of 0 to 2 values"),
    ],
)
def test_a_bad_row_names_its_episode(tmp_path, version, row, message):
    good = [1.0, 2.0]
    write_lerobot(tmp_path, [{"action": [good, good]}, {"action": [good, row]}], version)
    with pytest.raises(InputError, match=rf"parquet \(episode 1\): {message}"):
        load_episodes(tmp_path)


@both_versions
def test_a_table_shorter_than_its_listing_is_refused(tmp_path, version):
    root = write_lerobot(tmp_path / "whole", random_columns((5, 7, 3)), version)
    short = write_lerobot(tmp_path / "short", random_columns((5, 7, 2)), version)
    (short / "data" / LAST_FILE[version]).replace(root / "data" / LAST_FILE[version])
    with pytest.raises(InputError, match=r"\(episode 2\): the table has 2 steps, .* have 3"):
        load_episodes(root)


def test_a_listing_that_lost_episodes_is_refused(tmp_path):
    listing = write_lerobot(tmp_path, random_columns()) / "meta/episodes.jsonl"
    listing.write_text(listing.read_text().splitlines()[0])
    with pytest.raises(InputError, match=r"counts 3 episodes, but the list .* has 1"):
        load_episodes(tmp_path)


def test_an_unknown_version_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"is LeRobot v1\.6"):
        load_episodes(write_lerobot(tmp_path, random_columns(), "v1.6"))
