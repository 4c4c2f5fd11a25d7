"""What the fork server of `conftest.Cli` imports once, to save each command about five seconds."""

import gc
from importlib import import_module

import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from fastwam.agents import FastSAC
from fastwam.cli import COMMANDS
from fastwam.config import files
from fastwam.runs.installation import CONF
from fastwam.runs.provenance import installed_packages
from tests.toy import Point

for command in COMMANDS.values():
    import_module(f"fastwam.commands.{command.module}")
for name in ("cv2", "git", "h5py", "metaworld", "pyarrow.parquet", "torch._dynamo"):
    import_module(name)
installed_packages()
for path in CONF.rglob("*.yaml"):
    files._parse(path, path.read_bytes())
# This loads the compiled kernel. More than one thread could leave a lock held in a forked child.
torch.set_num_threads(1)
FastSAC("MlpPolicy", Point(), net_arch=[4], learning_starts=1, buffer_size=20, device="cpu").learn(
    20
)
with initialize_config_dir(str(CONF), version_base="1.3"):  # Hydra's parsers learn as they go
    OmegaConf.resolve(compose("train", ["env=gym", "+env.kwargs={a:[1,0.5,'b']}", "steps=1"]))
gc.freeze()  # or each child's collector walks, and so copies, all of that
