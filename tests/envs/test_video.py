import subprocess
import sys
from types import SimpleNamespace

import imageio_ffmpeg
import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecEnv

from fastwam.envs import (
    CameraObservation,
    GymEnv,
    LiveView,
    MetaWorldEnv,
    RenderWrapper,
    TileVecEnv,
    VideoRecorder,
)
from fastwam.envs.rendering import RenderError
from tests.toy import Counter

STILL = np.zeros(2, np.float32)


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(data, np.uint8).reshape(height, width, 3) for data in reader])


@pytest.mark.parametrize("resolution", [(64, 48), (33, 21)])
def test_a_video_runs_from_the_first_frame_to_the_last_at_the_size_given(tmp_path, resolution):
    env = VideoRecorder(Counter(terminate_at=4), tmp_path, resolution, fps=10)
    env.reset()
    for _ in range(4):
        env.step(STILL)
    frames = read_video(env.paths[0])
    assert frames.shape == (5, resolution[1], resolution[0], 3)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 40, 80, 120, 160], atol=4)


def test_a_recorder_overwrites_nothing_can_be_off_and_finishes_on_close(tmp_path):
    (tmp_path / "episode_000.mp4").write_text("mine")
    env = VideoRecorder(Counter(), tmp_path, enabled=False)
    for _ in range(2):
        env.reset()
        env.step(STILL)
        env.enabled = True
    env.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "episode_000.mp4",
        "episode_001.mp4",
    ]
    assert (tmp_path / "episode_000.mp4").read_text() == "mine"
    assert len(read_video(tmp_path / "episode_001.mp4")) == 2


def test_an_unknown_camera_is_refused_with_the_real_ones(tmp_path):
    with pytest.raises(ValueError, match=r"no camera side.*topview, corner, corner2"):
        VideoRecorder(MetaWorldEnv("reach-v3"), tmp_path, camera="side")


def test_a_corner_camera_is_upstreams_turned_by_180_degrees(opengl, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    env = MetaWorldEnv("reach-v3", camera="corner2", resolution=(96, 96), shadows=True)
    env.reset(seed=0)
    frame = env.render()
    renderer = env._sim.mujoco_renderer
    renderer.width = renderer.height = 96
    renderer.camera_id = env._sim.model.camera("corner2").id
    upstream = renderer.render("rgb_array")
    env.close()
    assert frame.flags.c_contiguous
    assert np.abs(frame.astype(int) - upstream[::-1, ::-1]).mean() < 1


def test_a_script_that_never_closes_its_env_ends_without_a_traceback(opengl):
    script = "from fastwam.envs import MetaWorldEnv; env = MetaWorldEnv('reach-v3'); env.render()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"Traceback" not in done.stderr


def test_two_envs_do_not_draw_through_each_others_context(opengl):
    first, second = MetaWorldEnv("door-open-v3", resolution=(801, 601)), GymEnv("Hopper-v5")
    for env in (first, second):
        env.reset(seed=0)
    frames = [first.render(), second.render()]
    assert frames[0].shape == (601, 801, 3)
    assert min(frame.std() for frame in frames) > 10
    np.testing.assert_array_equal(first.render(), frames[0])
    first.close()
    np.testing.assert_array_equal(second.render(), frames[1])
    second.close()


@pytest.mark.parametrize("flip", [False, True])
def test_the_render_wrapper_shows_the_latest_image_observation(flip):
    env = Counter()
    env.render = lambda: np.arange(12, dtype=np.uint8).reshape(2, 2, 3) + int(env._obs[0])
    shown = RenderWrapper(CameraObservation(env, (2, 2)), "image", flip)
    shown.reset()
    shown.step(STILL)
    np.testing.assert_array_equal(shown.render(), env.render()[:: -1 if flip else 1])


def test_a_grid_is_near_square_labelled_and_black_where_spare():
    grid = TileVecEnv([Counter() for _ in range(3)], ["", "", "W"])
    grid.reset()
    grid.step(np.zeros((3, 2)))
    image = grid.render()
    assert isinstance(grid, VecEnv)
    assert image.shape == (40, 60, 3)
    assert (image[:20] == 40).all()
    assert image[20:, :30].max() > 128
    assert (image[20:, 30:] == 0).all()


def test_a_grid_too_small_for_its_envs_is_refused():
    with pytest.raises(ValueError, match="no room for 3"):
        TileVecEnv([Counter] * 3, rows=1, cols=2)


def test_live_views_show_each_step_in_a_window(monkeypatch):
    shown = []
    window = SimpleNamespace(imshow=lambda _, image: shown.append(image.max()), waitKey=int)
    monkeypatch.setitem(sys.modules, "cv2", window)
    monkeypatch.setenv("DISPLAY", ":0")
    grid = TileVecEnv([LiveView(Counter())], live=True)
    grid.reset()
    grid.step(np.zeros((1, 2)))
    assert shown == [0, 40, 40]


def test_a_live_view_without_a_display_is_refused(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(RenderError, match="DISPLAY"):
        LiveView(Counter())
