"""What the fork server of `conftest.Cli` imports once, to save each command about five seconds."""

import gc
from importlib import import_module

from hydra.core.plugins import Plugins

from fastwam.cli import COMMANDS

for command in COMMANDS.values():
    import_module(f"fastwam.workflows.{command.workflow}")
for name in ("cv2", "git", "h5py", "metaworld", "pyarrow.parquet", "torch._dynamo"):
    import_module(name)
Plugins.instance()
gc.freeze()  # or each child's collector walks, and so copies, all of that
