"""Draws the README's animations of Go1 and of a camera policy.

Usage: python benchmarks/pictures.py GO1_RUN DISTILLED_RUN
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fastwam import load_policy
from fastwam.envs.rendering import open_camera
from fastwam.runs.files import read_yaml
from fastwam.training.envs import EnvFactory

SIDE = 192


def film(run: Path, steps: range, name: str) -> None:
    """Show the scene and, beside it, each frame that the policy sees."""
    config, policy = read_yaml(run / "config.yaml"), load_policy(run, trust=True)
    env = EnvFactory(config["env"], config["wrapper"], run).evaluation_env()
    camera, (obs, _), frames = open_camera(env, (SIDE, SIDE)), env.reset(seed=2**30), []
    for step in range(steps.stop):
        if step in steps:
            seen = (Image.fromarray(obs[key]) for key in reversed(policy.spec.cameras))
            enlarged = [x.resize((SIDE, SIDE), Image.Resampling.NEAREST) for x in seen]
            views = Image.fromarray(np.hstack([camera.capture(), *enlarged]))
            frames.append(views.quantize(96, Image.Quantize.FASTOCTREE))
        obs = env.step(policy.predict(obs)[0])[0]
    frames[0].save(
        f"docs/images/{name}.gif", save_all=True, append_images=frames[1:], duration=60, loop=0
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    film(Path(sys.argv[1]), range(60, 150, 3), "go1")
    film(Path(sys.argv[2]), range(32), "camera_policy")
