"""Action chunks as short sequences of tokens."""

from fastwam.tokenizer.processor import WaveletActionProcessor

__all__ = ["WaveletActionProcessor"]
