"""The choice between the two transforms, which a wavelet's name makes."""

from typing import Any

import numpy as np
import pywt

from fastwam.errors import InputError, suggest
from fastwam.tokenizer.classic import ClassicTransform
from fastwam.tokenizer.fitted import ALPERT, FittedTransform

Transform = ClassicTransform | FittedTransform


def fit_transform(
    chunks: list[np.ndarray], wavelet: str, level: int | None, mode: str | None, scale: float
) -> Transform:
    """Return the transform for shuffled (T, D) chunks."""
    names = [ALPERT, *pywt.wavelist(kind="discrete")]
    if wavelet not in names:
        raise InputError(f"wavelet={wavelet} is unknown. {suggest(wavelet, names)}")
    if wavelet != ALPERT:
        return ClassicTransform(wavelet, level, "periodization" if mode is None else mode)
    if level is not None or mode is not None:
        raise InputError(f"level and mode are for a PyWavelets wavelet such as db1, not {ALPERT}.")
    if len(shapes := sorted({chunk.shape for chunk in chunks})) > 1:
        raise InputError(
            f"wavelet={ALPERT} needs chunks of one shape, but they have {shapes[0]} and "
            f"{shapes[-1]}. A PyWavelets wavelet, such as db1, takes mixed shapes."
        )
    return FittedTransform.fit(np.stack(chunks), scale)


def transform_from_json(content: dict[str, Any]) -> Transform:
    if content["wavelet"] == ALPERT:
        return FittedTransform.from_json(content)
    return ClassicTransform(**content)
