import os
import shutil
import subprocess
import sys

import git

from fastwam import __version__
from fastwam.runs.installation import CONF
from tests.commands.test_train import METAWORLD

SOURCES = ["fastwam", "conf", "pyproject.toml", "README.md", "LICENSE"]


def test_installed_from_git_it_trains_outside_the_checkout(tmp_path):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    repo = git.Repo.init(source)
    for name in SOURCES:
        copy = shutil.copytree if (CONF.parent / name).is_dir() else shutil.copy
        copy(CONF.parent / name, source / name)
    repo.index.add(SOURCES)
    repo.index.commit("Copy")
    # pip builds a wheel from the clone, and installs that.
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, f"git+{source.as_uri()}"], check=True)
    for pattern, folder in (("*.yaml", CONF), ("*.py", CONF.parent / "fastwam")):
        installed = site / "fastwam" / ("conf" if folder == CONF else "")
        assert all((installed / p.relative_to(folder)).exists() for p in folder.rglob(pattern))

    work.mkdir()
    command = [site / "bin/fastwam", "train", "env=metaworld", "algo=sac", *METAWORLD]
    environ = {**os.environ, "PYTHONPATH": str(site), "FASTWAM_CACHE": str(work / "cache")}
    subprocess.run([*command, "video.episodes=0"], cwd=work, env=environ, check=True)
    assert len(list(work.glob("outputs/*/checkpoints/last"))) == 1
    assert next((work / "cache").iterdir()).name.endswith(f"_{__version__}.json")
