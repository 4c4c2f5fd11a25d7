"""`fastwam <command>`, and the Hydra entry point behind every command."""

import gc
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from fastwam.config import files
from fastwam.config.overrides import is_sweep, prepare_overrides
from fastwam.config.request import explain
from fastwam.config.sweep import stopping_jobs_on_signal
from fastwam.errors import FastwamError, suggest
from fastwam.runs.files import explaining_disk_errors
from fastwam.runs.installation import CONF
from fastwam.runs.secrets import print_traceback, redact
from fastwam.version import __version__

__all__ = ["main"]


class Command(NamedTuple):
    module: str  # of fastwam.commands, with a `main(cfg)`; the config is <command>.yaml
    summary: str


COMMANDS = {
    "train": Command("train", "train a policy, or resume a run"),
    "check": Command("check", "test an env as training would build it"),
    "eval": Command("evaluate", "score checkpoints, and record videos"),
    "collect": Command("collect", "record demonstrations from an expert or a checkpoint"),
    "inspect": Command("inspect", "show each demonstration's videos, joints and problems"),
    "stats": Command("stats", "compute the statistics of demonstrations"),
    "tokenizer": Command("tokenizer", "fit an action tokenizer to demonstrations"),
    "reward": Command("reward", "fit a reward model to videos"),
    "report": Command("report", "compare runs and sweeps in tables, figures and a page"),
    "export": Command("export", "write a policy as ONNX, or for stock SB3"),
    "serve": Command("serve", "serve a policy to robots, on openpi's protocol"),
    "trials": Command("trials", "tell which of two policies is better, on a real robot"),
}


def main() -> None:
    """Run the command that the first argument names."""
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help"):
        print("usage: fastwam <command> [key=value ...]\n")
        for key, command in COMMANDS.items():
            print(f"  {key:10} {command.summary}")
        print("\nfastwam <command> --help lists its settings.")
    elif name == "--version":
        print(f"fastwam {__version__}")
    elif name in COMMANDS:
        sys.argv[:2] = [f"fastwam {name}"]
        run(name)
    else:
        _fail(f"{name} is not a command. {suggest(name, COMMANDS)}")


def run(name: str) -> None:
    """Compose the command's config from `sys.argv`, and run it."""

    def task(cfg: DictConfig) -> Any:
        gc.disable()  # imports make many lasting objects, which it would walk again and again
        command = import_module(f"fastwam.commands.{COMMANDS[name].module}")
        from fastwam.envs.hardware import closing_hardware  # late, to keep --help quick

        gc.freeze()
        gc.enable()
        try:
            with explaining_disk_errors(), closing_hardware():
                return command.main(cfg)
        except FastwamError as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # the other jobs go on
            _fail(str(error))

    sys.path.append(str(Path.cwd()))  # the user's own envs and wrappers, as for `python train.py`
    files.register()
    sys.excepthook = lambda _, error, __: print_traceback(error)
    sys.argv[1:] = prepare_overrides(name, sys.argv[1:])
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves reporting to the handlers below
    try:
        with stopping_jobs_on_signal() if is_sweep(sys.argv) else nullcontext():
            hydra.main(str(CONF), name, version_base="1.3")(task)()
    except FastwamError as error:
        _fail(str(error))
    except (CompactHydraException, HydraException, OmegaConfBaseException) as error:
        _fail(explain(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _fail(message: str) -> NoReturn:
    sys.exit(f"Error: {redact(message)}")
