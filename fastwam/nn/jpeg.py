"""Frames as JPEG, for replay. OpenCV decodes a small one three times as fast as Pillow."""

import numpy as np

from fastwam.errors import InputError

_END = b"\xff\xd9"


def encode_jpeg(frame: np.ndarray, quality: int = 90) -> bytes:
    """Encode bytes of shape (H, W, 3) in RGB, or of (H, W, 1) or (H, W) in grey."""
    import cv2

    if frame.dtype != np.uint8 or frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"A frame must be (H, W, 3 or 1) bytes, not {frame.dtype} {frame.shape}.")
    if frame.shape[2:] == (3,):
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode_jpeg(data: bytes) -> np.ndarray:
    """Return (H, W, 3) in RGB, or (H, W, 1) for a grey frame."""
    import cv2

    whole = data.endswith(_END)  # the decoder would paint the rest of a cut frame grey
    frame = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if whole else None
    if frame is None:
        raise InputError(f"These {len(data)} bytes are not a whole JPEG image.")
    return frame[..., None] if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
