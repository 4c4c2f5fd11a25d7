"""A scripted stand-in for a person's recordings of a small arm, in LeRobot's format.

The arm's pan goes to a block, whose place only the cameras show, and its gripper then closes.
"""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.toy import write_video

FPS = 10
JOINTS = ["shoulder_pan.pos", "elbow_flex.pos", "gripper.pos"]
CAMERAS = ["observation.images.front", "observation.images.wrist"]
STATE = "observation.state"


def draw(joints, block):
    """Return the front view, with the block and the arm as bars, and the view from the wrist."""

    def bar(place):
        return np.tile(
            np.exp(-np.square((np.linspace(-60, 60, 48) - place) / 8))[:, None], (32, 1, 1)
        )

    front = 40 + bar(block) * (200, 0, 0) + bar(joints[0]) * (0, 200, 0) + joints[1] * np.eye(3)[2]
    wrist = 230 - bar(block - joints[0]) * (0, 200, 200) - abs(joints[1]) - joints[2] / 2
    return [frame.clip(0, 255).astype(np.uint8) for frame in (front, wrist)]


def record(seed, length=40):
    """Return an episode's columns and frames, by key."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, length)
    block = rng.choice([-1, 1]) * rng.uniform(25, 40)
    ramps = np.clip([1.6 * time, time, 5 * time - 3], 0, 1).T
    action = ramps * (block, 60, 40) + rng.normal(0, 0.1, (length, 3))
    state = np.vstack([action[:1], action[:-1]])
    frames = np.array([draw(joints, block) for joints in state]).swapaxes(0, 1)
    columns = {"action": action, STATE: state, "timestamp": np.arange(length) / FPS}
    return columns | dict(zip(CAMERAS, frames, strict=True))


def write(root, episodes, task="Grasp the block", cameras=CAMERAS, joints=JOINTS, fps=FPS):
    features = {
        key: {"dtype": "float32", "shape": [len(joints)], "names": joints}
        for key in ("action", STATE)
    }
    features |= {key: {"dtype": "video", "shape": episodes[0][key].shape[1:]} for key in cameras}
    if "intervention" in episodes[0]:
        features["intervention"] = {"dtype": "bool", "shape": [1]}
    info = {"codebase_version": "v2.1", "fps": fps, "chunks_size": 1000, "features": features}
    info["data_path"] = "data/episode_{episode_index:06d}.parquet"
    info["video_path"] = "videos/{video_key}/episode_{episode_index:06d}.mp4"
    for folder in ("meta", "data", *(f"videos/{key}" for key in cameras)):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"total_episodes": len(episodes)}))
    with (root / "meta/episodes.jsonl").open("w") as listing:
        for index, episode in enumerate(episodes):
            length = len(episode["action"])
            print(
                json.dumps({"episode_index": index, "length": length, "tasks": [task]}),
                file=listing,
            )
            columns = {key: x.tolist() for key, x in episode.items() if key not in CAMERAS}
            table = pa.table(columns | {"episode_index": [index] * length})
            pq.write_table(table, root / info["data_path"].format(episode_index=index))
            for key in cameras:
                path = root / info["video_path"].format(video_key=key, episode_index=index)
                write_video(path, episode[key], fps)
    return root
