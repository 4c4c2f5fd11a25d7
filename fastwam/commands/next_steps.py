"""What `fastwam train` says at its end: how the run went, and the commands that go on from it."""

import shlex
import sys
from pathlib import Path

from fastwam.config.nodes import Config
from fastwam.config.request import Request
from fastwam.evaluation.scores import describe_scores
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.trust import is_own, untrusted_names


def summary(
    folder: RunFolder,
    config: Config,
    request: Request,
    checkpoint: Checkpoint,
    fresh: dict[str, float] | None,
    videos: list[Path],
) -> str:
    """`fresh` are the checkpoint's scores on new episodes, where it is not the last policy."""
    result = folder.read_result()
    ending = "Solved" if result["solved"] else "Finished"
    simulated = f" ({result['sim_steps']:,} simulated)" if result["sim_steps"] else ""
    seconds = result["train_seconds"]
    lines = [
        f"\n{ending} after {result['steps']:,} steps{simulated} and {seconds:.0f} s of training."
    ]
    if "metrics" in result:  # the best of many evaluations would flatter the policy
        lines.append(f"  Last score  {describe_scores(result)}")
    lines.append(f"  Checkpoint  {checkpoint.path}, from step {checkpoint.manifest['step']:,}")
    if fresh is not None:
        episodes = config["eval"]["episodes"]
        lines.append(f"  Its score   {describe_scores(fresh)}, on {episodes} new episodes")
    lines += [f"  Video       {path}" for path in videos]
    lines.append(f"  Curves      tensorboard --logdir {shlex.quote(str(folder.tensorboard))}")
    if folder.predictions.exists():
        lines.append(f"  Plot        {folder.predictions}")
    if config["env"] is None:
        lines.append(f"Call it from Python:\n  fastwam.load_policy({str(folder.path)!r})")
        purpose, name = "Serve it to a robot", "serve"
    else:
        purpose, name = "Score it on fresh episodes", "eval"
    lines.append(f"{purpose}:\n  {next_command(name, 'checkpoint', folder, config, request)}")
    return "\n".join(lines)


def next_command(name: str, key: str, folder: RunFolder, config: Config, request: Request) -> str:
    """Spell a command that opens this run, the way that the user spelt this one."""
    script = Path(sys.argv[0]).with_name(f"{name}.py")
    is_script = sys.argv[0].endswith("train.py") and script.exists()
    program = ["python", str(script)] if is_script else ["fastwam", name]
    is_foreign = not is_own(config) and untrusted_names(config, request.search_path)
    trust = ["trust=true"] if is_foreign else []
    return shlex.join([*program, *request.flags, f"{key}={folder.path}", *trust])
