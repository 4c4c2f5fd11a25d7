"""Tokens that stand for runs of integers, learned by byte-pair encoding."""

import logging
from collections.abc import Iterable

import numpy as np
from tokenizers import Tokenizer, decoders, models, trainers

from fastwam.errors import InputError

log = logging.getLogger(__name__)

_FIRST_SYMBOL = 0xF0000  # Unicode's private-use plane 15, which has no surrogates
MAX_VOCAB_SIZE = 0xFFFE  # the code points of that plane
_FEW_MERGES = 100


class Vocabulary:
    """A BPE model with one code point for each integer from `min_token` to `max_token`.

    Attributes:
        runs: The integers that each token stands for.
        lengths: (V,), their number.
    """

    def __init__(self, bpe: Tokenizer, min_token: int) -> None:
        self.bpe = bpe
        self.min_token = min_token
        ids = bpe.get_vocab()
        texts = sorted(ids, key=ids.__getitem__)
        self.runs = [np.array([*map(ord, text)]) - _FIRST_SYMBOL + min_token for text in texts]
        self.lengths = np.array([len(run) for run in self.runs])
        self.max_token = min_token + int((self.lengths == 1).sum()) - 1

    @classmethod
    def fit(cls, rows: Iterable[np.ndarray], alphabet: range, size: int) -> "Vocabulary":
        """Learn up to `size` tokens from rows of integers, which all lie in `alphabet`."""
        trainer = trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            initial_alphabet=list(_text(np.array(alphabet), alphabet.start)),
            show_progress=False,
        )
        bpe = Tokenizer(models.BPE())
        bpe.decoder = decoders.Fuse()
        bpe.train_from_iterator((_text(row, alphabet.start) for row in rows), trainer)
        return cls(bpe, alphabet.start)

    def encode(self, rows: np.ndarray) -> list[list[int]]:
        """Merge each row of (B, N) integers."""
        return [self.bpe.encode(_text(row, self.min_token)).ids for row in rows]

    def check(self, tokens: Iterable[int]) -> np.ndarray:
        """Return one sequence of tokens as an array, and refuse anything that is not one."""
        ids = np.asarray(tokens)
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise InputError(f"A chunk's tokens must be a list of integers, but are {tokens!r}.")
        if (unknown := ids[(ids < 0) | (ids >= len(self.runs))]).size:
            raise InputError(f"{unknown[0]} is not a token: they are 0 to {len(self.runs) - 1}.")
        return ids.astype(int)


def choose_alphabet(low: int, high: int, vocab_size: int) -> range:
    """Return the integers from `low` to `high`, with headroom for chunks not seen in fitting.

    A clipped value costs far more than an unused token. So the range is tripled while that leaves
    two thirds of the vocabulary to merges, and always grows by a fifth.
    """
    low, high = min(low, 0), max(high, 0)
    span = high - low + 1
    margin = max(min(span, (vocab_size // 3 - span) // 2), span // 10 + 1)
    size = span + 2 * margin
    advice = "Lower scale, raise vocab_size, or check that the chunks are normalised."
    if size > vocab_size:
        raise InputError(
            f"The alphabet needs {size} tokens, more than vocab_size={vocab_size}. {advice}"
        )
    if size >= vocab_size - _FEW_MERGES:
        log.warning("The alphabet takes %d of the %d tokens. %s", size, vocab_size, advice)
    return range(low - margin, high + margin + 1)


def _text(integers: np.ndarray, min_token: int) -> str:
    return str((integers - min_token + _FIRST_SYMBOL).astype("<u4").tobytes(), "utf-32-le")
