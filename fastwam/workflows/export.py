"""`fastwam export`: write a checkpoint's policy for use without fastwam."""

import logging
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.errors import InputError, suggest
from fastwam.evaluation.policy import Policy
from fastwam.export.onnx import export_onnx
from fastwam.export.sb3 import export_sb3
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.files import require_free_file, write_bytes
from fastwam.workflows.build_agent import make_idle_agent
from fastwam.workflows.checkpoints import AnyPolicy, read_policy
from fastwam.workflows.config import Request
from fastwam.workflows.job import Job
from fastwam.workflows.settings import parse

log = logging.getLogger(__name__)

_DEFAULT_NAMES = {"onnx": "policy.onnx", "sb3": "model.zip"}


@dataclass
class ExportSettings:
    run_dir: str | None
    checkpoint: str
    format: str
    out: str | None
    overwrite: bool
    trust: bool

    def __post_init__(self) -> None:
        if self.format not in _DEFAULT_NAMES:
            hint = suggest(self.format, _DEFAULT_NAMES)
            raise InputError(f"format={self.format} is unknown. {hint}")


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(ExportSettings, request.config)

    with Job.claim("export", request) as job:
        out = job.output(settings.out, _DEFAULT_NAMES[settings.format])
        checkpoint = Checkpoint.open(Path(settings.checkpoint).expanduser())
        policy = read_policy(checkpoint, "cpu", settings.trust, request.search_path)
        if settings.format == "onnx":
            files, note = export_onnx(policy, out)
        else:
            files, note = _for_sb3(checkpoint, policy, out)
        for path in files:
            require_free_file(path, settings.overwrite)
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            for path, content in files.items():
                write_bytes(path, content)
        except OSError as error:
            raise InputError(f"out={out} cannot be written: {error}") from error
        job.begin(request.config)
        job.run.write_result("finished", out=[str(path) for path in files])
        log.info("Wrote %s from %s\n%s", " and ".join(map(str, files)), checkpoint.path, note)


def _for_sb3(checkpoint: Checkpoint, policy: AnyPolicy, out: Path) -> tuple[dict[Path, bytes], str]:
    if not isinstance(policy, Policy):
        raise InputError("Stock SB3 has no imitation policies. Try format=onnx.")
    algo = checkpoint.read("config.yaml")["algo"]
    env = SpacesOnlyEnv(policy.observation_space, policy.action_space)
    model = make_idle_agent(algo, env, "cpu")
    model.policy.load_state_dict(policy.network.state_dict())
    model.num_timesteps = checkpoint.manifest["step"]
    return export_sb3(model, policy.normalizer, env, out, algo.get("buffer_size"))
