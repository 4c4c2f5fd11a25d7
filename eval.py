"""Score and film a checkpoint: `python eval.py checkpoint=DIR`."""

from fastwam.cli import run

if __name__ == "__main__":
    run("eval")
