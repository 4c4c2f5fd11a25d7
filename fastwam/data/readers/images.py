"""Decodes still images to (H, W, 3) uint8 frames."""

import io

import numpy as np
from PIL import Image

from fastwam.data.readers.checks import DamageError


def decode_image(file: bytes, is_strict: bool) -> np.ndarray:
    """`is_strict` also refuses the damage that Pillow would decode without a word."""
    if is_strict:
        image = Image.open(io.BytesIO(file))
        if image.format == "JPEG" and b"\xff\xd9" not in file:  # and zeros may pad it
            raise DamageError("a JPEG image lacks its end")
        try:
            image.verify()  # PNG's checksums
        except SyntaxError as error:
            raise DamageError(error) from error
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def is_deep(file: bytes) -> bool:
    """Say whether an image has over 8 bits a pixel, as depth has. As RGB, it would be all white."""
    return Image.open(io.BytesIO(file)).mode.startswith(("I", "F"))
