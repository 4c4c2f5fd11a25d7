from copy import deepcopy

import numpy as np
import pytest
import torch

from fastwam.rewards import load_reward
from fastwam.rewards.augment import Disguise
from fastwam.rewards.fitted import FittedReward, RewardSpec
from fastwam.rewards.fitting import Descent, fit
from fastwam.rewards.methods import METHODS, cycle_loss
from fastwam.rewards.models import score_frames
from fastwam.rewards.report import HeldOutRewards
from fastwam.runs.seeds import own_randomness
from tests.toy import point_clips

ENDS = {"progress": (0, 1), "classifier": (0, 1), "tcc": (-1, 0)}


@pytest.mark.parametrize("name", METHODS)
def test_each_reward_rises_along_a_new_video_and_survives_saving(name, tmp_path):
    *clips, new = point_clips(7)
    spec = RewardSpec(name, 32, None, [32, 32])
    with own_randomness(0):
        reward = FittedReward(spec, spec.build(), clips)
        fit(reward.method, reward.model, clips, steps=100, batch_size=32, rate=2e-3)
    report = HeldOutRewards.score(reward.model, ["new"], [new]).summary()
    assert report["rank_correlation"] > 0.7
    assert (report["first_reward"], report["last_reward"]) == pytest.approx(ENDS[name], abs=0.35)

    reward.save(tmp_path)
    assert (score_frames(load_reward(tmp_path), new) == score_frames(reward.model, new)).all()


def refitted(name, clips, own_frames, own_label=0):
    """Return a model of `clips`, before and after a refit against `own_frames`."""
    method, rng = METHODS[name], np.random.default_rng(0)
    with own_randomness(0):
        model = RewardSpec(name, 32, None, [32, 32]).build()
        fit(method, model, clips, steps=60, batch_size=32, rate=2e-3)
    fitted, disguise = deepcopy(model), Disguise((32, 32, 3), model)

    def loss():
        own = (rng.choice(own_frames, 16), np.full(16, own_label))
        return method.refit_loss(
            model, method.labelled(fitted, clips, 16, rng), own, 0.5, disguise, rng
        )

    Descent(model).run(loss, np.linspace(2e-3, 0, 150).tolist(), disguise)
    return fitted, model


@pytest.mark.parametrize("name", METHODS)
def test_a_refit_takes_the_reward_from_frames_that_only_look_like_the_goal(name):
    clips = point_clips(6)
    goal, decoy = clips[0][-1], clips[0][-1].copy()
    decoy[: len(goal) // 8] = 60
    models = refitted(name, clips, [decoy])
    before, after = (score_frames(each, [goal, decoy]) - ENDS[name][0] for each in models)
    assert before[1] > 0.5 > after[1] + 0.2
    assert after[0] > 0.6


def test_a_faint_difference_between_films_and_frames_takes_no_reward():
    clips = [clip // 2 + 60 for clip in point_clips(6)]
    grain = np.random.default_rng(0).integers(4, size=clips[0][0].shape, dtype=np.uint8)
    _, model = refitted("progress", [clip - grain for clip in clips], np.concatenate(clips))
    filmed, drawn = score_frames(model, [clips[0][-1] - grain, clips[0][-1]])
    assert drawn == pytest.approx(filmed, abs=0.1) and drawn > 0.5


def test_the_distance_is_to_the_mean_last_frame_in_units_of_the_first_frames_distance():
    clips = point_clips(4)
    model = RewardSpec("tcc", 32, None, [32, 32]).build()
    METHODS["tcc"].calibrate(model, clips)
    assert score_frames(model, [clip[0] for clip in clips]).mean() == pytest.approx(-1, abs=1e-4)
    assert score_frames(model, [clips[0][-1]]) == pytest.approx(0, abs=1e-4)  # all end alike


def test_the_cycle_loss_is_zero_if_videos_align_and_the_times_variance_if_all_frames_are_alike():
    times = torch.linspace(0, 1, 5).repeat(3, 1)
    assert cycle_loss(100 * times[..., None], times) == 0
    assert cycle_loss(torch.ones(3, 5, 2), times) == pytest.approx(np.linspace(0, 1, 5).var())
