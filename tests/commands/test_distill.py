import numpy as np
import pytest

from fastwam import load_policy
from fastwam.envs import CameraObservation, MetaWorldEnv
from tests.commands.test_tasks import assert_resumes_exactly
from tests.toy import SEEN_POINT, TINY_SAC, draw_point

STUDENT = ["algo=distill", "teacher=teacher", "algo.net_arch=[32]", "algo.batch_size=32"]
STUDENT += ["env=gym", "env.id=SeenPoint-v0", "env.real=false", "video.episodes=0"]
STUDENT += ["algo.warmup_steps=10", "algo.buffer_size=300", "eval.episodes=10"]


@pytest.fixture(scope="module")
def taught(module_cli):
    job = [*SEEN_POINT, *TINY_SAC, "algo.learning_rate=0.01", "steps=800", "run_dir=teacher"]
    module_cli.ok("train", *job)
    return module_cli


def test_the_student_learns_from_frames_alone(taught):
    taught.ok("train", *STUDENT, "steps=150", "run_dir=student")
    assert taught.json("student/result.json")["success_final"] >= 0.9
    student = load_policy(taught.cwd / "student")
    assert list(student.spec.inputs) == ["image"]
    left, right = (student.predict({"image": draw_point(x)})[0] for x in (-0.8, 0.8))
    assert right < -0.5 < 0.5 < left


def test_it_resumes_exactly_after_its_buffer_has_wrapped(taught):
    job = [*STUDENT, "eval.every=0", "algo.final_rate_share=1", "algo.teacher_phase=0"]
    assert_resumes_exactly(taught, job, 30, 45)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("teacher=null", "teacher= is required"),
        ("env.id=Pendulum-v1", "The teacher maps Box(2,)"),
        ("data.horizon=4", "data.horizon is set"),
    ],
)
def test_a_mistake_is_named(taught, overrides, cause):
    assert cause in taught.refused("train", *STUDENT, overrides)


def test_a_student_takes_its_teachers_tasks_and_sees_two_views_and_the_arm(cli):
    short = [
        "wrapper.time_limit.max_path_length=6",
        "video.episodes=0",
        "eval.episodes=1",
        "steps=4",
    ]
    cli.ok("train", "env.task=[reach-v3,push-v3]", *short, "normalizer.probe_steps=8", "run_dir=t")
    cli.ok("train", "algo=distill", "teacher=t", *short[1:], "run_dir=student")
    spec = load_policy(cli.cwd / "student").spec
    assert spec.tasks == ("reach-v3", "push-v3")
    shapes = {key: part.shape for key, part in spec.inputs.items()}
    assert shapes == {"state": (4,), "image": (32, 32, 3), "gripperPOV_image": (32, 32, 3)}


@pytest.mark.parametrize("camera", ["closeup", "corner2", "gripperPOV"])
def test_the_flat_renderer_draws_the_red_parts_where_opengl_does(camera, opengl):
    arm, masks = MetaWorldEnv("pick-place-v3"), []
    for renderer in ("opengl", "flat"):
        frame = CameraObservation(arm, (96, 64), camera, renderer=renderer).reset(seed=0)[0][
            "image"
        ]
        masks.append(frame[..., 0] > 3 * frame[..., 1:].max(-1).astype(int))
    assert np.logical_and(*masks).sum() > 0.8 * np.logical_or(*masks).sum() > 0
