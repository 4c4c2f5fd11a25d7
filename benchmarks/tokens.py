"""Compares the action tokenizer with FAST (Pertsch et al., 2025): tokens at equal error, and speed.

Usage: python benchmarks/tokens.py DATA_SET[@DIMS] ... [--out FILE]

`@7,8,9` keeps those action dimensions, which makes a single arm of a larger robot. Every fifth
episode is held out. FAST's scale is solved for the RMSE that each of our settings has on the
held-out chunks. Times are CPU time, summed over threads.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.fft import dct, idct
from scipy.optimize import brentq
from tokenizers import Tokenizer, decoders, models, trainers

from fastwam.data import Episode, SingleFieldLinearNormalizer, load_episodes
from fastwam.data.split import hold_out
from fastwam.errors import InputError
from fastwam.runs.files import write_json
from fastwam.runs.provenance import provenance
from fastwam.tokenizer import WaveletActionProcessor
from fastwam.training.tokenizer import spaced_chunks

RESULT = Path(__file__).parent / "results" / "tokens.json"
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "plain_rounding": {"token_cost": 0},
    "classic": {"wavelet": "db1", "level": 2},
}
VOCAB_SIZE = 1024
FIT_CHUNKS = 3000
TEST_CHUNKS = 1000
FIRST_SYMBOL = 0xF0000

T = TypeVar("T")


class Fast:
    """DCT along time, scale and round, low frequencies first, then BPE.

    Its alphabet is exactly the range of the fitted and the held-out chunks, one symbol an integer.
    That favours it: it never clips, and spends no token on headroom or on bytes.
    """

    def __init__(self, fitting: np.ndarray, held: np.ndarray, scale: float) -> None:
        self.scale, self.shape = scale, fitting.shape[1:]
        integers = self._integers(np.concatenate([fitting, held]))
        self.offset = FIRST_SYMBOL - integers.min()
        alphabet = [chr(FIRST_SYMBOL + i) for i in range(np.ptp(integers) + 1)]
        trainer = trainers.BpeTrainer(
            vocab_size=VOCAB_SIZE, min_frequency=2, initial_alphabet=alphabet, show_progress=False
        )
        self.bpe = Tokenizer(models.BPE())
        self.bpe.decoder = decoders.Fuse()
        self.bpe.train_from_iterator(self._texts(fitting), trainer)

    def __call__(self, chunks: np.ndarray) -> list[list[int]]:
        return [self.bpe.encode(text).ids for text in self._texts(chunks)]

    def decode(self, tokens: list[list[int]]) -> np.ndarray:
        text = "".join(map(self.bpe.decode, tokens))
        integers = np.frombuffer(text.encode("utf-32-le"), "<i4") - self.offset
        return np.asarray(
            idct(integers.reshape(-1, *self.shape) / self.scale, axis=1, norm="ortho")
        )

    def _integers(self, chunks: np.ndarray) -> np.ndarray:
        return np.asarray(np.rint(dct(chunks, axis=1, norm="ortho") * self.scale), dtype=int)

    def _texts(self, chunks: np.ndarray) -> list[str]:
        codes = (self._integers(chunks) + self.offset).astype("<i4")
        return [chunk.tobytes().decode("utf-32-le") for chunk in codes]


def fast_scale(chunks: np.ndarray, target: float) -> float:
    """Return the scale at which FAST's RMSE on `chunks` is `target`. BPE loses nothing."""
    spectrum = dct(chunks, axis=1, norm="ortho")
    return float(brentq(lambda s: rmse(np.rint(spectrum * s) / s, spectrum) - target, 0.1, 1e4))


def rmse(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(np.mean((first - second) ** 2)))


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    began = time.process_time()
    return function(*args, **kwargs), time.process_time() - began


def score(
    tokenizer: Fast | WaveletActionProcessor, fit_seconds: float, held: np.ndarray
) -> dict[str, float]:
    tokens, encoding = timed(tokenizer, held)
    decoded, decoding = timed(tokenizer.decode, tokens)
    return {
        "scale": round(tokenizer.scale, 2),
        "tokens_per_chunk": round(sum(map(len, tokens)) / len(tokens), 2),
        "rmse": round(rmse(decoded, held), 6),
        "fit_seconds": round(fit_seconds, 1),
        "encoded_per_second": round(len(held) / encoding),
        "decoded_per_second": round(len(held) / decoding),
    }


def compare(fitting: np.ndarray, held: np.ndarray, **settings: Any) -> dict[str, Any]:
    processor, seconds = timed(
        WaveletActionProcessor.fit, fitting, vocab_size=VOCAB_SIZE, **settings
    )
    ours = score(processor, seconds, held) | {"clipped": processor.clipped}
    fast = score(*timed(Fast, fitting, held, fast_scale(held, ours["rmse"])), held)
    ratio = ours["tokens_per_chunk"] / fast["tokens_per_chunk"]
    return {"ratio": round(ratio, 3), "ours": ours, "fast": fast}


def load_chunks(source: str, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the chunks to fit on and to test on, with the 1% and 99% quantiles at -1 and 1."""
    path, _, listed = source.partition("@")
    dims = [int(dim) for dim in listed.split(",")] if listed else slice(None)
    actions = [np.hstack(list(e.action.values()))[:, dims] for e in load_episodes(path)]
    q01, q99 = np.quantile(np.concatenate(actions), (0.01, 0.99), axis=0)
    normalizer = SingleFieldLinearNormalizer({"q01": q01, "q99": q99}, "q01/q99")
    normalised = (normalizer(torch.from_numpy(rows)).double().numpy() for rows in actions)
    episodes = [Episode({"action": rows}, {}) for rows in normalised]
    fitting, held = hold_out(episodes, every=5)
    return (
        spaced_chunks(fitting, horizon, (), FIT_CHUNKS)[0]["action"],
        spaced_chunks(held, horizon, (), TEST_CHUNKS)[0]["action"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="+", metavar="DATA_SET[@DIMS]")
    parser.add_argument("--horizon", type=int, default=32)
    parser.add_argument("--out", type=Path, default=RESULT)
    args = parser.parse_args()

    try:
        loaded = [(Path(path).name, *load_chunks(path, args.horizon)) for path in args.sources]
    except InputError as error:
        parser.error(str(error))
    results = []
    for name, fitting, held in loaded:
        result = {"data": name, "dimensions": held.shape[2], "held_out_chunks": len(held)}
        print(name)
        for label, settings in SETTINGS.items():
            result[label] = found = compare(fitting, held, **settings)
            ours, fast = found["ours"], found["fast"]
            print(
                f"  {label:15} {found['ratio']:.2f} of FAST's tokens at RMSE {ours['rmse']:.4f}: "
                f"{ours['tokens_per_chunk']:.1f} against {fast['tokens_per_chunk']:.1f}, at "
                f"{ours['encoded_per_second']:,} against {fast['encoded_per_second']:,} chunks/s",
                flush=True,
            )
        results.append(result)
    record = provenance([])
    about = {key: record[key] for key in ("commit", "hardware")}
    write_json(
        args.out, about | {"horizon": args.horizon, "vocab_size": VOCAB_SIZE, "sets": results}
    )


if __name__ == "__main__":
    main()
