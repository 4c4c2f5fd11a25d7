"""What TensorBoard gets beside SB3's scalars: the hyperparameters and a video."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import imageio_ffmpeg
from PIL import Image
from stable_baselines3.common.logger import HParam, Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary

from fastwam.runs.trackers import Tracker

_GIF_WIDTH = 240
_GIF_MOST_FRAMES = 100
_PLAIN = (bool, int, float, str)


class RunLogger(Logger):
    """An SB3 logger that writes to TensorBoard and to any tracker, but not to the console."""

    def __init__(self, folder: Path, tracker: Tracker | None = None) -> None:
        self._output, self._tracker = TensorBoardOutputFormat(str(folder)), tracker
        super().__init__(str(folder), [self._output, *filter(None, [tracker])])
        self._output.writer.flush()  # so that the file's size always ends on a whole record

    def add_hyperparameters(self, settings: Mapping[str, Any], metrics: list[str]) -> None:
        """Log flat `settings`, and name the scalars that the HParams tab shows beside them."""
        values = {k: v if isinstance(v, _PLAIN) else str(v) for k, v in settings.items()}
        record = HParam(values, dict.fromkeys(metrics, 0.0))
        self._output.write({"hparams": record}, {"hparams": ()})

    def add_video(self, tag: str, path: Path, step: int) -> None:
        """Log a video file as a small GIF. PyTorch's `add_video` would need moviepy."""
        if self._tracker is not None:
            self._tracker.add_video(tag, path, step)
        count, seconds = imageio_ffmpeg.count_frames_and_secs(str(path.absolute()))
        fps = min(count, _GIF_MOST_FRAMES) / max(seconds, 0.01)
        reader = imageio_ffmpeg.read_frames(str(path.absolute()), output_params=["-r", str(fps)])
        size = next(reader)["size"]  # the reader warns of any scaling that it is asked for
        width, height = _GIF_WIDTH, max(round(_GIF_WIDTH * size[1] / size[0]), 1)
        frames = [Image.frombytes("RGB", size, data).resize((width, height)) for data in reader]
        palette = frames[0].quantize(method=Image.Quantize.FASTOCTREE)
        first, *rest = (
            frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
        )

        gif = io.BytesIO()
        first.save(gif, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
        image = Summary.Image(height=height, width=width, encoded_image_string=gif.getvalue())
        summary = Summary(value=[Summary.Value(tag=tag, image=image)])
        self._output.writer._get_file_writer().add_summary(summary, step)
