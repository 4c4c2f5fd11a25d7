"""The child's side of `conftest.Cli`."""

import multiprocessing
import os
import re
import resource
import sys

from hydra._internal.hydra import Hydra

from fastwam import cli
from fastwam.runs import provenance
from tests import toy  # noqa: F401  (registers its envs)


def limit_file_size(size):
    provenance.repository_state = lambda _: None  # a checkout's diff would fill the disk first
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def read_from(path):
    sys.stdin = path.open()


def run_command(args, cwd, environ, streams, path, prepare):
    os.setsid()  # so that a test can signal the command's whole group
    os.chdir(cwd)
    os.environ.update(environ)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(streams / name, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.path[:] = [os.path.abspath(entry) for entry in path]  # noqa: PTH100
    sys.argv = ["fastwam", *args]
    if not any(re.fullmatch("-m|--multirun|hydra.mode=.*", arg) for arg in args):
        Hydra.get_mode = lambda *_, **__: None  # which composes the whole config to find none
    if prepare is not None:
        prepare[0](*prepare[1:])
    try:
        cli.main()
    finally:  # joblib stops its idle workers in an exit hook that a forked process skips
        for child in multiprocessing.active_children():
            child.terminate()
