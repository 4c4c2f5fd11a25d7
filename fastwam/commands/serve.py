"""`fastwam serve`: answer robots' observations with a checkpoint's actions."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from fastwam.serving.server import Answering, Server
    from fastwam.serving.service import Service

log = logging.getLogger(__name__)

KEY_VARIABLE = "FASTWAM_API_KEY"


@dataclass
class ServerSettings(ComputeSettings):
    checkpoint: Any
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
    settings = parse(ServerSettings, request.config)
    if isinstance(settings.checkpoint, list | dict):
        raise InputError("checkpoint takes one folder. `fastwam trials` compares two.")
    make_own_server = make_server(settings)

    with Job.claim("serve", request) as job:
        checkpoint = Checkpoint.open(Path(str(settings.checkpoint)).expanduser())
        service = load_service(checkpoint, settings, request)
        server, policy = make_own_server(service), service.policy

        def announce(port: int) -> None:
            job.begin(request.config)
            log.info("%s\n%s", checkpoint.path, _interface(policy.spec))
            key = ", with an API key" if server.api_key else ""
            log.info("Serving on %s%s", address_of(settings, port), key)

        server.run(settings.host, settings.port, announce)
        counts = {"answered": service.answered, "refused": server.refused}
        job.run.write_result("finished", **counts, clipped=policy.watch.report())
        log.info("Answered %(answered)d messages, and refused %(refused)d.", counts)
        log.info("%s", policy.watch.summary())


def make_server(settings: ServerSettings) -> "Callable[[Answering], Server]":
    """Return what makes the server, or refuse a host that anyone could reach."""
    require_extra("serve", "websockets", "msgpack")
    from fastwam.serving.server import Server, is_loopback

    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    if key is not None and not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} must be printable ASCII, as it travels in a header.")
    if key is None and not settings.allow_anyone and not is_loopback(settings.host):
        raise InputError(
            f"host={settings.host} can be reached from other machines. Set the environment "
            f"variable {KEY_VARIABLE} to a secret, or pass allow_anyone=true."
        )
    return partial(
        Server,
        api_key=key,
        max_message_bytes=settings.max_message_megabytes * 10**6,
        max_connections=settings.max_connections,
    )


def load_service(checkpoint: Checkpoint, settings: ServerSettings, request: Request) -> "Service":
    from fastwam.serving.service import Service

    torch.set_num_threads(settings.threads)
    torch.manual_seed(settings.seed)
    policy = read_policy(
        checkpoint, settings.device, settings.trust, request.search_path, settings.limits
    )
    policy.check_inputs = settings.check_inputs
    policy = policy if settings.task is None else policy.for_task(settings.task)
    return Service(policy, settings.deterministic)


def address_of(settings: ServerSettings, port: int) -> str:
    return (
        f"ws://[{settings.host}]:{port}" if ":" in settings.host else f"ws://{settings.host}:{port}"
    )


def _interface(spec: Spec) -> str:
    inputs = describe_policy(spec)["inputs"].items()
    lines = [f"  Takes    {name} {facts['dtype']} {facts['shape']}" for name, facts in inputs]
    lines += [f"  Takes    prompt, one of {list(spec.tasks)}"] if spec.tasks else []
    rate = "" if spec.rate is None else f", at {spec.rate:g} a second"
    lines += [f"  Gives    actions {[spec.horizon, len(spec.joints)]}{rate}"]
    return "\n".join([*lines, f"  Speed    {describe_speed_limits(spec)}"])
