"""`WaveletActionProcessor`: from normalised action chunks to tokens, and back."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tokenizers import Tokenizer

from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.runs.files import read_json, write_json
from fastwam.tokenizer.fitted import ALPERT
from fastwam.tokenizer.inputs import as_batches, common_size, sample_chunks
from fastwam.tokenizer.search import TokenSearch
from fastwam.tokenizer.transforms import Transform, fit_transform, transform_from_json
from fastwam.tokenizer.vocabulary import MAX_VOCAB_SIZE, Vocabulary, choose_alphabet

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILES = BPE_FILE, SETTINGS_FILE = ("tokenizer.json", "action_tokenizer.json")
_SETTINGS = ("scale", "token_cost", "overflow", "time_horizon", "action_dim")
_OVERFLOWS = ("clip", "error")
_ALPERT_TOKEN_COST = 0.4
_FIT_VALUES = 3_000_000  # enough for the merges, and learned from in seconds


@dataclass(eq=False, repr=False)
class WaveletActionProcessor:
    """Transforms a chunk, rounds its coefficients, and merges the integers into tokens.

    Make one with `fit` or `from_pretrained`. `clipped` counts the coefficients that have fallen
    outside the alphabet since then.
    """

    transform: Transform
    vocabulary: Vocabulary
    scale: float
    token_cost: float
    overflow: str
    time_horizon: int | None
    action_dim: int | None
    clipped: int = field(default=0, init=False)

    @classmethod
    def fit(
        cls,
        chunks: Iterable[ArrayLike],
        wavelet: str = ALPERT,
        level: int | None = None,
        scale: float = 10,
        vocab_size: int = 1024,
        time_horizon: int | None = None,
        action_dim: int | None = None,
        mode: str | None = None,
        token_cost: float | None = None,
        overflow: str = "clip",
    ) -> "WaveletActionProcessor":
        """Fit to (B, T, D) chunks, or to a list of (T, D) ones.

        Args:
            wavelet: `alpert`, which adapts to chunks of one shape, or one of PyWavelets' names.
            level: The depth of a PyWavelets wavelet. By default, as deep as a chunk allows.
            scale: Coefficients are rounded to multiples of `1 / scale`.
            vocab_size: The most tokens that there may be.
            time_horizon, action_dim: What `decode` assumes. By default, the chunks' own.
            mode: The boundary mode of a PyWavelets wavelet. By default, `periodization`.
            token_cost: The squared error, in rounding steps, that saving one token is worth.
                0 is plain rounding, the default for PyWavelets' wavelets. For `alpert` it is 0.4.
            overflow: `clip` or `error`, for a coefficient outside the alphabet.
        """
        if token_cost is None:
            token_cost = _ALPERT_TOKEN_COST if wavelet == ALPERT else 0.0
        require_number("token_cost", token_cost, least=0.0)
        require_number("scale", scale, least=1e-9)
        require_count("vocab_size", vocab_size)
        require_number("vocab_size", vocab_size, 1, MAX_VOCAB_SIZE)
        if overflow not in _OVERFLOWS:
            raise InputError(f"overflow={overflow} is unknown. {suggest(overflow, _OVERFLOWS)}")
        if not (batches := as_batches(chunks)):
            raise InputError("There are no chunks to fit the tokenizer to.")
        horizon = common_size("time_horizon", time_horizon, {batch.shape[1] for batch in batches})
        size = common_size("action_dim", action_dim, {batch.shape[2] for batch in batches})

        sample = sample_chunks(batches, _FIT_VALUES)
        transform = fit_transform(sample, wavelet, level, mode, scale)
        # The alphabet covers every chunk, not only the sample.
        ends = np.rint(
            [(c.min() * scale, c.max() * scale) for c in map(transform.forward, batches)]
        )
        alphabet = choose_alphabet(int(ends.min()), int(ends.max()), vocab_size)
        rows = (row for b in as_batches(sample) for row in np.rint(transform.forward(b) * scale))
        vocabulary = Vocabulary.fit(rows, alphabet, vocab_size)
        return cls(transform, vocabulary, float(scale), float(token_cost), overflow, horizon, size)

    def __call__(self, chunks: ArrayLike) -> list[list[int]]:
        """Return a list of tokens for each chunk of (T, D) or (B, T, D)."""
        tokens = []
        for batch in as_batches(chunks):
            steps = self._clip(self.transform.forward(batch) * self.scale)
            if self.token_cost:
                tokens += TokenSearch(self.vocabulary, self.token_cost, steps.shape[1])(steps)
            else:
                tokens += self.vocabulary.encode(np.rint(steps))
        return tokens

    def decode(
        self,
        tokens: Iterable[Iterable[int]],
        time_horizon: int | None = None,
        action_dim: int | None = None,
    ) -> np.ndarray:
        """Return the (B, T, D) chunks of B token lists."""
        shape = self._shape(time_horizon, action_dim)
        length = self.transform.length(*shape)
        rows = []
        for index, ids in enumerate(map(self.vocabulary.check, tokens)):
            if (found := self.token_lengths[ids].sum()) != length:
                raise InputError(
                    f"The tokens of chunk {index} expand to {found} integers, "
                    f"but a chunk of shape {shape} has {length}."
                )
            rows.append(np.concatenate([self.vocabulary.runs[token] for token in ids]))
        return self.transform.inverse(np.reshape(rows, (-1, length)) / self.scale, *shape)

    def allowed_tokens(
        self, prefix: Iterable[int], time_horizon: int | None = None, action_dim: int | None = None
    ) -> np.ndarray:
        """Return a (V,) mask of the tokens that may follow `prefix`: none, once it is complete."""
        length = self.transform.length(*self._shape(time_horizon, action_dim))
        used = int(self.token_lengths[self.vocabulary.check(prefix)].sum())
        if used > length:
            raise InputError(f"The prefix expands to {used} integers, but a chunk has {length}.")
        return self.token_lengths <= length - used

    @property
    def vocab_size(self) -> int:
        """The number of tokens, which is below the one asked for if few pairs repeat."""
        return len(self.token_lengths)

    @property
    def min_token(self) -> int:
        """The least integer of the alphabet."""
        return self.vocabulary.min_token

    @property
    def token_lengths(self) -> np.ndarray:
        """(V,), the number of integers that each token expands to."""
        return self.vocabulary.lengths

    @property
    def chunk_length(self) -> int:
        """The number of integers that a whole chunk's tokens expand to."""
        return self.transform.length(*self._shape(None, None))

    def to_files(self) -> dict[str, Any]:
        """Return the content of each JSON file that `save_pretrained` writes, by its name."""
        settings = {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in _SETTINGS},
            "min_token": self.min_token,
            "transform": self.transform.to_json(),
        }
        return {BPE_FILE: json.loads(self.vocabulary.bpe.to_str()), SETTINGS_FILE: settings}

    @classmethod
    def from_files(cls, files: Mapping[str, Any]) -> "WaveletActionProcessor":
        """Invert `to_files`. Other entries of `files` are ignored."""
        try:
            settings = files[SETTINGS_FILE]
            if settings["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"{SETTINGS_FILE} has format version {settings['format_version']}, "
                    f"but this fastwam reads version {FORMAT_VERSION}."
                )
            transform = transform_from_json(settings["transform"])
            own = {name: settings[name] for name in _SETTINGS}
            text, min_token = json.dumps(files[BPE_FILE]), settings["min_token"]
        except (KeyError, TypeError) as error:
            raise InputError(f"The saved tokenizer is incomplete: {error}") from error
        try:
            bpe = Tokenizer.from_str(text)
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"{BPE_FILE} is not a tokenizer: {error}") from error
        return cls(transform, Vocabulary(bpe, min_token), **own)

    def save_pretrained(self, directory: str | Path) -> None:
        Path(directory).mkdir(parents=True, exist_ok=True)
        for name, content in self.to_files().items():
            write_json(Path(directory, name), content)

    @classmethod
    def from_pretrained(cls, directory: str | Path) -> "WaveletActionProcessor":
        return cls.from_files({name: read_json(Path(directory, name)) for name in FILES})

    def _shape(self, time_horizon: int | None, action_dim: int | None) -> tuple[int, int]:
        horizon = self.time_horizon if time_horizon is None else time_horizon
        size = self.action_dim if action_dim is None else action_dim
        if horizon is None or size is None:
            raise InputError("The fitted chunks differ in shape: give time_horizon and action_dim.")
        require_count("time_horizon", horizon)
        require_count("action_dim", size)
        return horizon, size

    def _clip(self, steps: np.ndarray) -> np.ndarray:
        low, high = self.vocabulary.min_token, self.vocabulary.max_token
        if outside := int(((steps < low - 0.5) | (steps > high + 0.5)).sum()):
            problem = (
                f"{outside} coefficients lie outside the tokenizer's alphabet, {low} to {high}. "
                "Are the chunks normalised as they were in fitting?"
            )
            if self.overflow == "error":
                raise InputError(problem)
            if not self.clipped:
                log.warning("%s They are clipped.", problem)
            self.clipped += outside
        return steps.clip(low, high)
