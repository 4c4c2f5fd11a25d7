import numpy as np
import pytest
import torch
from torch import nn

from fastwam.rewards.fitted import RewardSpec
from fastwam.rewards.fitting import fit
from fastwam.rewards.methods import METHODS
from fastwam.rewards.models import score_frames
from fastwam.rewards.views import SeveralViews
from fastwam.runs.seeds import own_randomness
from tests.toy import point_clips


class Brightness(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.start = start

    def forward(self, frames):
        assert frames.shape[1:] == (3, 4, 4)
        return self.start + frames.mean((1, 2, 3))


@pytest.mark.parametrize("start", [0, -1])
@pytest.mark.parametrize("side", [4, 10])
@pytest.mark.parametrize(
    ("views", "share"), [([1, 0], 0), ([0, 1], 0.5), ([1, 1], 1), ([0.5, 0.4], 0.3), ([0.3], 0.3)]
)
def test_the_last_view_scales_the_first_ones_reward(start, side, views, share):
    model = SeveralViews([Brightness(start)] * 2, 4, start)
    frames = torch.cat([torch.full((1, 3, side, side), float(x)) for x in views], 3)
    assert model(frames).item() == pytest.approx(start + share)


@pytest.mark.parametrize("name", METHODS)
def test_a_goal_that_only_the_first_camera_shows_earns_little(name):
    clips = [np.concatenate([clip, clip.swapaxes(1, 2)], 2) for clip in point_clips(6)]
    with own_randomness(0):
        model = RewardSpec(name, 32, None, [32, 32], further_cameras=["wrist"]).build()
        fit(METHODS[name], model, clips, steps=80, batch_size=32, rate=2e-3)
    first, goal = clips[0][[0, -1]]
    empty_handed = np.hstack([goal[:, :32], first[:, 32:]])
    rewards = score_frames(model, [empty_handed, goal]) - METHODS[name].start
    assert rewards[0] < 0.25 and rewards[1] > 0.5
