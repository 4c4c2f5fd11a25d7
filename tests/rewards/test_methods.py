from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from fastwam.rewards import load_reward
from fastwam.rewards.augment import AdversarialNoise
from fastwam.rewards.fitted import FittedReward, RewardSpec
from fastwam.rewards.fitting import Descent, fit
from fastwam.rewards.methods import AT_GOAL, METHODS, cycle_loss
from fastwam.rewards.models import score_frames
from fastwam.rewards.regions import RegionNetwork
from fastwam.rewards.report import HeldOutRewards
from fastwam.runs.seeds import own_randomness
from tests.toy import point_clips

ENDS = {"progress": (0, 1), "classifier": (0, 1), "tcc": (-1, 0)}
KINDS = [*((name, False) for name in METHODS), ("progress", True), ("classifier", True)]


@pytest.mark.parametrize(("name", "regions"), KINDS)
def test_each_reward_rises_along_a_new_video_and_survives_saving(name, regions, tmp_path):
    *clips, new = point_clips(7)
    spec = RewardSpec(name, 32, None, [32, 32], regions=regions)
    with own_randomness(0):
        reward = FittedReward(spec, spec.build(), clips)
        fit(reward.method, reward.model, clips, steps=100, batch_size=32, rate=2e-3)
    report = HeldOutRewards.score(reward.model, ["new"], [new]).summary()
    assert report["rank_correlation"] > 0.6
    assert (report["first_reward"], report["last_reward"]) == pytest.approx(ENDS[name], abs=0.35)

    reward.save(tmp_path)
    assert (score_frames(load_reward(tmp_path), new) == score_frames(reward.model, new)).all()


def refitted(name, clips, own_frames, regions=False):
    """Return a model of `clips`, before and after a refit against `own_frames`."""
    method, rng = METHODS[name], np.random.default_rng(0)
    with own_randomness(0):
        model = RewardSpec(name, 32, None, [32, 32], regions=regions).build()
        fit(method, model, clips, steps=60, batch_size=32, rate=2e-3)
    fitted, disguise = deepcopy(model), AdversarialNoise((32, 32, 3), model)

    def loss():
        own = (rng.choice(own_frames, 16), np.zeros(16))
        return method.refit_loss(
            model, method.labelled(fitted, clips, 16, AT_GOAL, rng), own, 0.5, disguise, rng
        )

    Descent(model).run(loss, np.linspace(1e-3, 0, 400).tolist(), [disguise])
    return fitted, model


@pytest.mark.parametrize(("name", "regions"), KINDS)
def test_a_refit_takes_the_reward_from_frames_that_only_look_like_the_goal(name, regions):
    clips = point_clips(6)
    goal, decoy = clips[0][-1], clips[0][-1].copy()
    decoy[: len(goal) // 8] = 60
    models = refitted(name, clips, [decoy], regions)
    before, after = (score_frames(each, [goal, decoy]) - ENDS[name][0] for each in models)
    assert before[0] - before[1] < 0.2 < after[0] - after[1] and after[0] > 0.5


@pytest.mark.parametrize(("levels", "is_told_apart"), [(2, False), (30, True)])
def test_a_disguise_hides_a_faint_difference_and_not_a_plain_one(levels, is_told_apart):
    sides, network = np.array([-1.0, 1.0]), nn.Sequential(nn.Flatten(), nn.Linear(192, 1))
    images = torch.tensor([-levels, levels]).view(2, 1, 1, 1).expand(2, 3, 8, 8) / 2 / 255

    def loss():
        logits = network(images if disguise is None else disguise.apply(images, sides))[:, 0]
        return nn.functional.softplus(-logits * torch.tensor(sides)).mean()

    for disguise, learns in ((AdversarialNoise((8, 8, 3), network), is_told_apart), (None, True)):
        noises = [disguise] if disguise else []
        assert (Descent(network).run(loss, [0.1] * 200, noises) < 0.3) == learns


@pytest.mark.parametrize("size", [16, 30, 36, 64])
def test_a_region_does_not_see_the_far_side_of_a_frame(size):
    network, images = RegionNetwork(size), torch.rand(1, 3, size, size, requires_grad=True)
    network(images)[0, 0].backward()
    seen = images.grad.abs().sum((0, 1))
    assert seen[:8, :8].any() and not seen[16:].any() and not seen[:, 16:].any()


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
