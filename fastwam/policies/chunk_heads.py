"""From features, (B, F), to a normalised chunk of actions, (B, H, D)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastwam.tokenizer import WaveletActionProcessor

_PADDING = -1
_HEAD_WIDTH = 32
_WINDOW = 12  # W; longer tokens are runs of zeros


class RegressionHead(nn.Module):
    """Predicts the chunk directly. Its L1 loss aims at the median, which a jumpy gripper needs."""

    def __init__(self, features: int, horizon: int, action_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, horizon * action_size)
        self.shape = (horizon, action_size)

    def targets(self, chunks: Tensor) -> tuple[Tensor, ...]:
        """Return what `loss` takes, with a row for each chunk."""
        return (chunks,)

    def loss(self, features: Tensor, *targets: Tensor) -> Tensor:
        return F.l1_loss(self.linear(features).unflatten(-1, self.shape), targets[0])

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        chunks: Tensor = self.linear(features).unflatten(-1, self.shape)
        return chunks


class TokenHead(RegressionHead):
    """A causal transformer over the chunk's wavelet tokens.

    A token's position is the number of coefficients before it, which is what gives it its meaning.
    Only tokens that fit in the rest of the chunk can be chosen, so every sample decodes.

    Tokens are mere classes, so a classifier over them cannot interpolate between the states that it
    has seen. Each token's logit is therefore lowered by the squared distance of its coefficients
    from those of a regressed chunk. The transformer sets the weights of that distance, and can
    turn it off where the demonstrations go two ways.
    """

    lengths: Tensor
    runs: Tensor  # (V, 3W): each token's first W coefficients squared, as they are, and as ones

    def __init__(
        self, features: int, tokenizer: WaveletActionProcessor, layers: int, width: int
    ) -> None:
        assert tokenizer.time_horizon is not None and tokenizer.action_dim is not None
        super().__init__(features, tokenizer.time_horizon, tokenizer.action_dim)
        self.tokenizer = tokenizer
        self.total = tokenizer.chunk_length
        self.start = tokenizer.vocab_size
        self.condition = nn.Linear(features, width)
        self.token = nn.Embedding(tokenizer.vocab_size + 1, width)
        self.position = nn.Embedding(self.total, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokenizer.vocab_size))
        self.trust = nn.Linear(width, _WINDOW)
        for embedding in (self.token, self.position):
            nn.init.normal_(embedding.weight, std=0.1)
        self.register_buffer("lengths", torch.tensor(tokenizer.token_lengths), persistent=False)
        runs = torch.zeros(tokenizer.vocab_size, 3, _WINDOW)
        for row, run in zip(runs, tokenizer.vocabulary.runs, strict=True):
            row[:, : len(run)] = torch.tensor(run[:_WINDOW]) ** torch.tensor([[2], [1], [0]])
        self.register_buffer("runs", runs.flatten(1), persistent=False)

    def targets(self, chunks: Tensor) -> tuple[Tensor, ...]:
        rows = [torch.tensor(tokens) for tokens in self.tokenizer(chunks.numpy())]
        return chunks, nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=_PADDING)

    def loss(self, features: Tensor, *targets: Tensor) -> Tensor:
        chunks, tokens = targets
        tokens = tokens[:, : int((tokens != _PADDING).sum(1).max())]
        present = tokens != _PADDING
        # The tokens' loss is far the larger, and would spoil the features for the regression.
        hidden, used = self._hidden(features.detach(), tokens[:, :-1], present)
        expected = self._expected(features)[present.nonzero()[:, 0], used[present]]
        cross_entropy = F.cross_entropy(
            self._logits(hidden, used[present], expected), tokens[present]
        )
        return cross_entropy + super().loss(features, chunks)

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        tokens = features.new_zeros((len(features), 0), dtype=torch.long)
        used, expected = tokens.sum(1), self._expected(features)
        while (unfinished := used < self.total).any():
            prefix = tokens[unfinished]
            present = prefix.new_ones((len(prefix), prefix.shape[1] + 1), dtype=torch.bool)
            hidden, _ = self._hidden(features[unfinished], prefix, present)
            hidden, position = hidden.unflatten(0, present.shape)[:, -1], used[unfinished]
            logits = self._logits(hidden, position, expected[unfinished, position])
            chosen = logits.argmax(-1) if deterministic else logits.softmax(-1).multinomial(1)[:, 0]
            tokens = F.pad(tokens, (0, 1), value=_PADDING)
            tokens[unfinished, -1] = chosen
            used[unfinished] += self.lengths[chosen]
        rows = [row[row != _PADDING].tolist() for row in tokens]
        return torch.from_numpy(self.tokenizer.decode(rows).astype(np.float32))

    def _hidden(self, features: Tensor, prefix: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state at each place in `present`, (N, width), and all positions, (B, L)."""
        prefix = prefix.clamp(min=0)
        used = F.pad(self.lengths[prefix].cumsum(1), (1, 0))
        previous = F.pad(prefix, (1, 0), value=self.start)
        hidden = self.token(previous[present]) + self.position(used[present])
        hidden = hidden + self.condition(features)[present.nonzero()[:, 0]]
        for block in self.blocks:
            hidden = block(hidden, present)
        return hidden, used

    def _expected(self, features: Tensor) -> Tensor:
        """Return the regressed chunk's next W coefficients at each position: (B, total, W)."""
        chunks = super().generate(features, deterministic=True).detach().cpu().numpy()
        steps = self.tokenizer.transform.forward(chunks) * self.tokenizer.scale
        return F.pad(features.new_tensor(steps), (0, _WINDOW - 1)).unfold(1, _WINDOW, 1)

    def _logits(self, hidden: Tensor, used: Tensor, expected: Tensor) -> Tensor:
        # weight * (coefficient - expected)^2, multiplied out so that one product serves all tokens
        weight = F.softplus(self.trust(hidden))
        terms = torch.cat([weight, -2 * weight * expected, weight * expected.square()], -1)
        logits = torch.addmm(self.output(hidden), terms, self.runs.T, alpha=-1)
        return logits.masked_fill(self.lengths > self.total - used[:, None], -math.inf)


class _Block(nn.Module):
    """A pre-norm transformer layer on packed tokens, which pads only for attention.

    The longest sequence of a batch is several times the mean, so padding would be most of the work.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, max(width // _HEAD_WIDTH, 1))
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        padded = x.new_zeros(*present.shape, 3 * x.shape[-1])
        padded[present] = self.attend(x)
        query, key, value = padded.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2)[present].flatten(1))
        output: Tensor = x + self.feed(x)
        return output
