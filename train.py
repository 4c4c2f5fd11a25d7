"""Train a policy: `python train.py env=metaworld algo=sac`."""

from fastwam.cli import run

if __name__ == "__main__":
    run("train")
