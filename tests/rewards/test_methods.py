from copy import deepcopy

import numpy as np
import pytest
import torch

from fastwam.rewards import load_reward
from fastwam.rewards.fitted import FittedReward, RewardSpec
from fastwam.rewards.fitting import fit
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


@pytest.mark.parametrize("name", METHODS)
def test_a_refit_takes_the_reward_from_frames_that_only_look_like_the_goal(name):
    clips, spec = point_clips(6), RewardSpec(name, 32, None, [32, 32])
    goal, method = clips[0][-1], METHODS[name]
    decoy = goal.copy()
    decoy[: len(goal) // 8] = 60
    with own_randomness(0):
        model = spec.build()
        fit(method, model, clips, steps=60, batch_size=32, rate=2e-3)
        fitted, optimizer = deepcopy(model), torch.optim.Adam(model.parameters())
        for _ in range(120):
            shown = method.labelled(fitted, clips, 16)
            optimizer.zero_grad()
            method.refit_loss(model, shown, np.stack([decoy] * 16), 0.5).backward()
            optimizer.step()
    before, after = (score_frames(each, [goal, decoy]) - ENDS[name][0] for each in (fitted, model))
    assert before[1] > 0.5 > after[1] + 0.2
    assert after[0] > 0.6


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
