"""Writes small data sets as other projects lay them out."""

import json

import h5py
import imageio_ffmpeg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FPS = 30
CAMERA = "observation.images.top"


def random_columns(lengths=(5, 7, 3), sizes=None):
    """Return a dict of (T, D) float32 arrays for each episode."""
    rng = np.random.default_rng(0)
    sizes = sizes or {"action": 2, "observation.state": 3}
    return [
        {key: rng.normal(size=(length, size)).astype(np.float32) for key, size in sizes.items()}
        for length in lengths
    ]


def shade(frame):
    """The colour of the nth frame of a whole data set."""
    return np.array([20 + 14 * frame, 128, 230 - 14 * frame], np.uint8)


def write_video(path, frames, codec="libx264", fps=FPS):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = ["-crf", "5", "-g", "4", *(["-cpu-used", "8"] if codec == "libaom-av1" else [])]
    encoder = imageio_ffmpeg.write_frames(
        str(path), (48, 32), fps=fps, codec=codec, quality=None, output_params=options
    )
    encoder.send(None)
    for frame in frames:
        encoder.send(np.tile(shade(frame), (32, 48, 1)))
    encoder.close()


def write_lerobot(root, episodes, version="v2.1", fixed_size=False, codec=None, camera="video"):
    """The optional columns are left out. v3.0 gets two episodes a file, and one video for all."""
    tables = [_table(index, columns, fixed_size) for index, columns in enumerate(episodes)]
    starts = np.cumsum([0, *map(len, tables)]).tolist()
    rows = [{"episode_index": index, "length": len(table)} for index, table in enumerate(tables)]
    info = {
        "codebase_version": version,
        "total_episodes": len(episodes),
        "fps": FPS,
        "chunks_size": 2,
        "features": {CAMERA: {"dtype": camera, "shape": [32, 48, 3]}},
    }
    (root / "meta").mkdir(parents=True)
    if version == "v3.0":
        file = "chunk-{chunk_index:03d}/file-{file_index:03d}"
        for index, row in enumerate(rows):
            row |= {
                "data/chunk_index": 0,
                "data/file_index": index // 2,
                f"videos/{CAMERA}/chunk_index": 0,
                f"videos/{CAMERA}/file_index": 0,
                f"videos/{CAMERA}/from_timestamp": starts[index] / FPS,
                f"videos/{CAMERA}/to_timestamp": starts[index + 1] / FPS,
            }
        _save(pa.Table.from_pylist(rows), root / "meta/episodes/chunk-000/file-000.parquet")
        for first in range(0, len(tables), 2):
            name = file.format(chunk_index=0, file_index=first // 2)
            _save(pa.concat_tables(tables[first : first + 2]), root / f"data/{name}.parquet")
        if codec:
            write_video(root / f"videos/{CAMERA}/chunk-000/file-000.mp4", range(starts[-1]), codec)
    else:
        file = "chunk-{episode_chunk:03d}/episode_{episode_index:06d}"
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for index, table in enumerate(tables):
            name = file.format(episode_chunk=index // 2, episode_index=index)
            _save(table, root / f"data/{name}.parquet")
            if codec:
                frames = range(starts[index], starts[index + 1])
                write_video(root / f"videos/{CAMERA}/{name}.mp4", frames, codec)
    info |= {"data_path": f"data/{file}.parquet", "video_path": f"videos/{{video_key}}/{file}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def edit_info(root, **changes):
    file = root / "meta/info.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    return root


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def write_robomimic(path, episodes):
    names = {"action": "actions", "observation.state": "obs/state"}
    arrays = {
        f"data/demo_{index}/{names.get(key, key)}": values
        for index, columns in enumerate(episodes)
        for key, values in columns.items()
    }
    return write_hdf5(path, arrays)


def _table(index, columns, fixed_size):
    arrays = {
        key: pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        if fixed_size
        else pa.array(rows.tolist() if isinstance(rows, np.ndarray) else rows)
        for key, rows in columns.items()
    }
    return pa.table({**arrays, "episode_index": [index] * len(next(iter(arrays.values())))})


def _save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)
