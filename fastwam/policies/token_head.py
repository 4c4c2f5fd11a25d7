"""A head that generates a chunk as wavelet tokens."""

import hashlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastwam.errors import require_count, require_number
from fastwam.policies.heads import RegressionHead
from fastwam.policies.transformer import Affine, Block, CachedBlock
from fastwam.tokenizer import WaveletActionProcessor

_PADDING = -1
_WINDOW = 12  # W; longer tokens are runs of zeros
_MOST_REMEMBERED = 200_000  # chunks' tokens, which take longer to find than to learn from


class TokenHead(RegressionHead):
    """A causal transformer over the chunk's wavelet tokens.

    A token's position is the number of coefficients before it, which is what gives it its meaning.
    Only tokens that fit in the rest of the chunk can be chosen, so every sample decodes.

    Tokens are mere classes, so a classifier over them cannot interpolate between the states that it
    has seen. Each token's logit is therefore lowered by the squared distance of its coefficients
    from those of a regressed chunk. The transformer sets the weights of that distance, and can
    turn it off where the demonstrations go two ways.

    Args:
        layers: Of the transformer.
        width: Likewise.
        cutoff: A deterministic chunk takes, of the tokens that are over this share as likely as
            the likeliest, the median by value. 1 takes the likeliest.
    """

    lengths: Tensor
    runs: Tensor  # (V, 3W): each token's first W coefficients squared, as they are, and as ones

    def __init__(
        self,
        features: int,
        tokenizer: WaveletActionProcessor,
        layers: int,
        width: int,
        cutoff: float = 1.0,
    ) -> None:
        require_count("head.layers", layers)
        require_count("head.width", width)
        require_number("head.cutoff", cutoff, 0.0, 1.0)
        assert tokenizer.time_horizon is not None and tokenizer.action_dim is not None
        super().__init__(features, tokenizer.time_horizon, tokenizer.action_dim)
        self.tokenizer, self.cutoff, self.sizes = tokenizer, cutoff, [layers, width]
        self._known: dict[bytes, np.ndarray] = {}
        self.total = tokenizer.chunk_length
        self.start = tokenizer.vocab_size
        self.condition = nn.Linear(features, width)
        self.token = nn.Embedding(tokenizer.vocab_size + 1, width)
        self.position = nn.Embedding(self.total, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tokenizer.vocab_size))
        self.trust = nn.Linear(width, _WINDOW)
        for embedding in (self.token, self.position):
            nn.init.normal_(embedding.weight, std=0.1)
        self.register_buffer("lengths", torch.tensor(tokenizer.token_lengths), persistent=False)
        runs = torch.zeros(tokenizer.vocab_size, 3, _WINDOW)
        for row, run in zip(runs, tokenizer.vocabulary.runs, strict=True):
            row[:, : len(run)] = torch.tensor(run[:_WINDOW]) ** torch.tensor([[2], [1], [0]])
        self.register_buffer("runs", runs.flatten(1), persistent=False)
        self._order = np.lexsort(runs[:, 1].numpy().T[::-1])  # the tokens, by their coefficients

    def loss(self, features: Tensor, chunks: Tensor) -> Tensor:
        tokens = self._tokens(chunks.cpu().numpy()).to(features.device)
        present, prefix = tokens != _PADDING, tokens[:, :-1].clamp(min=0)
        rows, previous = present.nonzero()[:, 0], F.pad(prefix, (1, 0), value=self.start)[present]
        used = F.pad(self.lengths[prefix].cumsum(1), (1, 0))[present]
        # The tokens' loss is far the larger, and would spoil the features for the regression.
        hidden = (
            self.token(previous) + self.position(used) + self.condition(features.detach())[rows]
        )
        for block in self.blocks:
            hidden = block(hidden, present)
        logits = self._logits(hidden, used, self._expected(features)[rows, used])
        return F.cross_entropy(logits, tokens[present]) + super().loss(features, chunks)

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        count, step = len(features), self._stepper(features)
        lengths = self.tokenizer.token_lengths
        chosen, used, tokens = np.full(count, self.start), np.zeros(count, int), []
        while (unfinished := used < self.total).any():
            # A finished row runs along, and what it picks is dropped.
            chosen = self._choose(step(chosen, used * unfinished), deterministic)
            tokens.append(np.where(unfinished, chosen, _PADDING))
            used += lengths[chosen]
        rows = [row[row != _PADDING].tolist() for row in np.transpose(tokens)]
        return features.new_tensor(self.tokenizer.decode(rows))

    def _stepper(self, features: Tensor) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return a function from each row's last token and its position to its next logits."""
        tensors = (self.token.weight, self.position.weight, self.runs, self.condition(features))
        token, position, runs, condition = (x.numpy(force=True) for x in tensors)
        expected, rows = self._expected(features).numpy(force=True), np.arange(len(features))
        blocks = [
            CachedBlock(x, len(rows), self.total) for x in self.blocks if isinstance(x, Block)
        ]
        output, trust = Affine(*self.output), Affine(self.trust)
        lengths = self.tokenizer.token_lengths

        def step(previous: np.ndarray, used: np.ndarray) -> np.ndarray:
            hidden = token[previous] + position[used] + condition
            for block in blocks:
                hidden = block(hidden)
            weight, wanted = np.logaddexp(trust(hidden), 0), expected[rows, used]
            terms = np.concatenate([weight, -2 * weight * wanted, weight * wanted**2], -1)
            logits = output(hidden) - terms.dot(runs.T)
            return np.where(lengths > self.total - used[:, None], -np.inf, logits)

        return step

    def _choose(self, logits: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic and self.cutoff == 1:
            return np.asarray(logits.argmax(-1))
        odds = np.exp(logits - logits.max(-1, keepdims=True)).take(self._order, -1)
        below = (odds * (odds > self.cutoff) if deterministic else odds).cumsum(-1)
        share = 0.5 if deterministic else 1 - torch.rand(len(odds), 1).numpy()
        return np.asarray(self._order[(below >= share * below[:, -1:]).argmax(-1)])

    def _tokens(self, chunks: np.ndarray) -> Tensor:
        """Return each chunk's, padded: (B, L)."""
        keys = [hashlib.blake2b(chunk.tobytes(), digest_size=16).digest() for chunk in chunks]
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        if new := [index for index, key in enumerate(keys) if key not in self._known]:
            for index, tokens in zip(new, self.tokenizer(chunks[new]), strict=True):
                self._known[keys[index]] = np.array(tokens, np.int32)
        rows = [torch.from_numpy(self._known[key]) for key in keys]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=_PADDING).long()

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
