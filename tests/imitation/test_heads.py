import numpy as np
import pytest
import torch

from fastwam.imitation import FlowHead
from fastwam.policies.token_head import TokenHead
from fastwam.tokenizer import WaveletActionProcessor

RAMP = np.linspace(0, 0.8, 8, dtype=np.float32)[:, None] * np.array([1, -1], np.float32)


@pytest.fixture(scope="module")
def tokenizer():
    scales = np.random.default_rng(0).uniform(-1, 1, (200, 1, 2)).astype(np.float32)
    return WaveletActionProcessor.fit(np.concatenate([scales * RAMP, [RAMP, -RAMP]]))


def test_every_sample_of_an_untrained_head_decodes(tokenizer):
    torch.manual_seed(0)
    with torch.no_grad():
        chunks = TokenHead(3, tokenizer, 1, 32).generate(torch.randn(200, 3), deterministic=False)
    assert chunks.shape == (200, 8, 2)
    assert chunks.isfinite().all()
    assert len(chunks.unique(dim=0)) > 50


def test_where_demonstrations_go_two_ways_samples_take_either_and_not_the_middle(tokenizer):
    torch.manual_seed(0)
    head = TokenHead(1, tokenizer, 1, 32)
    targets = torch.tensor(np.stack([RAMP, -RAMP]))
    optimizer = torch.optim.Adam(head.parameters(), 1e-2)
    for _ in range(300):
        optimizer.zero_grad()
        head.loss(torch.zeros(2, 1), targets).backward()
        optimizer.step()

    with torch.no_grad():
        chunks = head.generate(torch.zeros(100, 1), deterministic=False).numpy()
    up, down = (np.abs(chunks - way).max((1, 2)) < 0.1 for way in (RAMP, -RAMP))
    assert min(up.sum(), down.sum()) > 25
    assert (up | down).sum() >= 95


def test_generating_with_the_cache_sees_the_logits_that_training_does(tokenizer):
    torch.manual_seed(0)
    head, features, chunk = TokenHead(3, tokenizer, 2, 64), torch.randn(1, 3), RAMP[None] * 0.7
    for weight in head.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    step, previous, used, losses = head._stepper(features), head.start, 0, []
    for token in tokenizer(chunk)[0]:
        logits = torch.tensor(step(np.array([previous]), np.array([used])))
        losses.append(-logits.log_softmax(-1)[0, token].item())
        previous, used = token, used + tokenizer.token_lengths[token]
    regression = (head.linear(features) - torch.tensor(chunk).flatten()).abs().mean()
    assert len(losses) > 2
    loss = head.loss(features, torch.tensor(chunk)) - regression
    assert loss.item() == pytest.approx(np.mean(losses), rel=1e-4)


def test_joints_that_only_jitter_do_not_drown_one_that_can_be_predicted():
    torch.manual_seed(0)
    head, features = FlowHead(1, 8, 16, width=32, dropout=0), torch.linspace(-1, 1, 64)[:, None]
    optimizer, wanted = torch.optim.Adam(head.parameters(), 3e-3), (3 * features).sin()
    for _ in range(400):
        chunks = torch.randn(64, 8, 16)
        chunks[..., 0] = wanted
        optimizer.zero_grad()
        head.loss(features, chunks).backward()
        optimizer.step()
    with torch.no_grad():
        assert (
            head.generate(features, True)[..., 0] - wanted
        ).abs().mean() < 0.09  # 0.16 unweighted


@pytest.mark.parametrize("horizon", [1, 2, 16])
def test_a_smooth_joint_a_still_one_and_a_gripper_that_jumps_count_alike(horizon):
    head, ramp = FlowHead(1, horizon, 3, dropout=0), torch.linspace(-1, 1, horizon)
    chunks = torch.stack([ramp, 0 * ramp, ramp.sign()], -1).expand(8, -1, -1)
    losses = []
    for joint in torch.eye(3):
        head._clean = lambda *_, error=joint: (chunks + error).flatten(1)
        torch.manual_seed(0)
        losses.append(head.loss(torch.zeros(8, 1), chunks).item())
    assert losses == pytest.approx([losses[0]] * 3)
