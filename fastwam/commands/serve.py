"""`fastwam serve`: answer robots' observations with a checkpoint's actions."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import torch
from omegaconf import DictConfig

from fastwam.commands.job import Job
from fastwam.config.request import Request
from fastwam.config.settings import ComputeSettings, parse
from fastwam.errors import InputError, require_count, require_extra, require_number
from fastwam.policies.description import describe_policy
from fastwam.policies.limits import Limits, describe_speed_limits
from fastwam.policies.spec import Spec
from fastwam.policies.stored import read_policy
from fastwam.runs.checkpoint import Checkpoint

log = logging.getLogger(__name__)

KEY_VARIABLE = "FASTWAM_API_KEY"


@dataclass
class ServeSettings(ComputeSettings):
    checkpoint: str
    trust: bool
    host: str
    port: int
    allow_anyone: bool
    task: str | None
    deterministic: bool
    limits: Limits
    check_inputs: bool
    max_message_megabytes: int
    max_connections: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("port", self.port, 0, 65535)
        require_count("max_message_megabytes", self.max_message_megabytes)
        require_count("max_connections", self.max_connections)


def main(cfg: DictConfig) -> None:
    request = Request.from_hydra(cfg)
    settings = parse(ServeSettings, request.config)
    require_extra("serve", "websockets", "msgpack")
    from fastwam.serving.server import Server, is_loopback
    from fastwam.serving.service import Service

    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    if key is not None and not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} must be printable ASCII, as it travels in a header.")
    if key is None and not settings.allow_anyone and not is_loopback(settings.host):
        raise InputError(
            f"host={settings.host} can be reached from other machines. Set the environment "
            f"variable {KEY_VARIABLE} to a secret, or pass allow_anyone=true."
        )
    torch.set_num_threads(settings.threads)

    with Job.claim("serve", request) as job:
        checkpoint = Checkpoint.open(Path(settings.checkpoint).expanduser())
        policy = read_policy(
            checkpoint, settings.device, settings.trust, request.search_path, settings.limits
        )
        policy.check_inputs = settings.check_inputs
        policy = policy if settings.task is None else policy.for_task(settings.task)
        service = Service(policy, settings.deterministic)
        limits = (settings.max_message_megabytes * 10**6, settings.max_connections)
        server = Server(service, key, *limits)
        torch.manual_seed(settings.seed)

        def announce(port: int) -> None:
            job.begin(request.config)
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            log.info("%s\n%s", checkpoint.path, _interface(policy.spec))
            log.info("Serving on ws://%s:%d%s", host, port, ", with an API key" if key else "")

        server.run(settings.host, settings.port, announce)
        counts = {"answered": service.answered, "refused": server.refused}
        job.run.write_result("finished", **counts, clipped=policy.watch.report())
        log.info("Answered %(answered)d messages, and refused %(refused)d.", counts)
        log.info("%s", policy.watch.summary())


def _interface(spec: Spec) -> str:
    inputs = describe_policy(spec)["inputs"].items()
    lines = [f"  Takes    {name} {facts['dtype']} {facts['shape']}" for name, facts in inputs]
    lines += [f"  Takes    prompt, one of {list(spec.tasks)}"] if spec.tasks else []
    rate = "" if spec.rate is None else f", at {spec.rate:g} a second"
    lines += [f"  Gives    actions {[spec.horizon, len(spec.joints)]}{rate}"]
    return "\n".join([*lines, f"  Speed    {describe_speed_limits(spec)}"])
