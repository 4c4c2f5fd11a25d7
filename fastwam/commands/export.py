"""`fastwam export`: write a checkpoint's policy for use without fastwam."""

import logging
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from fastwam.commands.job import Job
from fastwam.config.request import Request
from fastwam.config.settings import parse
from fastwam.envs.spaces import SpacesOnlyEnv
from fastwam.errors import InputError, suggest
from fastwam.export.onnx import export_onnx
from fastwam.export.sb3 import export_sb3
from fastwam.policies.actors import StepActor
from fastwam.policies.limits import Limits
from fastwam.policies.policy import Policy
from fastwam.policies.sb3 import idle_agent
from fastwam.policies.stored import read_policy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.files import replacing, require_free_file

log = logging.getLogger(__name__)

_DEFAULT_NAMES = {"onnx": "policy.onnx", "sb3": "model.zip"}


@dataclass
class ExportSettings:
    run_dir: str | None
    checkpoint: str
    format: str
    out: str | None
    overwrite: bool
    execute: int | None
    limits: Limits
    check_inputs: bool
    trust: bool

    def __post_init__(self) -> None:
        if self.format not in _DEFAULT_NAMES:
            hint = suggest(self.format, _DEFAULT_NAMES)
            raise InputError(f"format={self.format} is unknown. {hint}")
        if self.format == "sb3" and self.limits.are_set:
            raise InputError("limits are for format=onnx. Stock SB3 clips to the env's bounds.")


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(ExportSettings, request.config)

    with Job.claim("export", request) as job:
        out = job.output(settings.out, _DEFAULT_NAMES[settings.format])
        checkpoint = Checkpoint.open(Path(settings.checkpoint).expanduser())
        policy = read_policy(
            checkpoint, "cpu", settings.trust, request.search_path, settings.limits
        )
        if settings.format == "onnx":
            policy.spec = policy.spec.executing(settings.execute)
            policy.check_inputs = settings.check_inputs
            files, note = export_onnx(policy, out)
        else:
            files, note = _for_sb3(checkpoint, policy, out)
        for path in files:
            require_free_file(path, settings.overwrite)
        with replacing(out.parent) as stage:
            for path, content in files.items():
                (stage / path.name).write_bytes(content)
        job.begin(request.config)
        job.run.write_result("finished", out=[str(path) for path in files])
        log.info("Wrote %s from %s\n%s", " and ".join(map(str, files)), checkpoint.path, note)


def _for_sb3(checkpoint: Checkpoint, policy: Policy, out: Path) -> tuple[dict[Path, bytes], str]:
    if not isinstance(actor := policy.actor, StepActor):
        raise InputError("Stock SB3 has no imitation policies. Try format=onnx.")
    if policy.spec.tasks:
        raise InputError("Stock SB3 cannot tell a policy its task. Try format=onnx.")
    algo = checkpoint.read("config.yaml")["algo"]
    env = SpacesOnlyEnv(policy.observation_space, policy.action_space)
    model = idle_agent(algo, env)
    model.policy.load_state_dict(actor.network.state_dict())
    model.num_timesteps = checkpoint.manifest["step"]
    return export_sb3(model, actor.normalizer, env, out, algo.get("buffer_size"))
