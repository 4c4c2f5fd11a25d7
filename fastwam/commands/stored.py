"""Loads a checkpoint together with the env to play it on."""

from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, fields
from pathlib import Path

from fastwam.config.nodes import Config, flatten, is_under, transplant
from fastwam.config.request import Request
from fastwam.config.settings import ReplaySettings
from fastwam.config.upgrade import upgraded
from fastwam.envs.contract import require_fixed_observations
from fastwam.envs.rendering import open_camera
from fastwam.envs.spaces import describe_spaces
from fastwam.errors import InputError, suggest
from fastwam.policies.policy import Policy
from fastwam.policies.stored import read_policy
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.folder import RunFolder
from fastwam.runs.trust import require_trusted
from fastwam.training.envs import ABOUT_ENV, EnvFactory, with_wrappers

ENV_GROUPS = ("env", "wrapper")
_SHAPING = ("camera", "arm_state", "frame_stack")  # a policy needs these under any env


def own_config(schema: type, request: Request) -> Config:
    """Return the command's config without the env's, whose file may also set training's keys."""
    typed = {key.partition(".")[0] for key in request.typed} - {*ENV_GROUPS}
    own = typed | {field.name for field in fields(schema)}
    return {key: value for key, value in request.config.items() if key in own}


@dataclass(frozen=True)
class StoredPolicy:
    """A policy, and its stored env under the command line's overrides, if it has one."""

    checkpoint: Checkpoint
    stored: Config
    policy: Policy
    factory: EnvFactory | None

    @classmethod
    def load(
        cls,
        path: Path,
        request: Request,
        settings: ReplaySettings,
        run: RunFolder,
        stack: str,
        task: str | None = None,
    ) -> "StoredPolicy":
        """Refuse a policy that does not fit the env under the wrappers of `stack`."""
        checkpoint = Checkpoint.open(path)
        stored = checkpoint.read("config.yaml")
        if not settings.trust:
            in_use = [g for g in ENV_GROUPS if g == "wrapper" or g not in request.typed]
            require_trusted(stored, checkpoint.path, request.search_path, in_use)
        stored = upgraded(stored)
        policy = read_policy(
            checkpoint, settings.device, settings.trust, request.search_path, settings.limits
        )
        config = _override_env(stored, request)
        if config["env"] is None:
            return cls(checkpoint, stored, policy, None)

        factory = EnvFactory(config["env"], config["wrapper"], run.path)
        factory = factory.at(checkpoint.manifest.get("scheduled", {}))
        policy = policy if task is None else policy.for_task(task)
        for each in factory.each:
            with closing(each.stack(stack)[0]) as env:
                if (trained := describe_spaces(policy)) != (given := describe_spaces(env)):
                    raise InputError(f"{path} maps {trained}, but {each.name} needs {given}.")
                require_fixed_observations(env)
                if settings.video.episodes:
                    open_camera(env, settings.video.resolution, settings.video.camera).close()
            policy.on(each.name)  # refuses a task that it does not know
        return cls(checkpoint, stored, policy, factory)


def _override_env(stored: Config, request: Request) -> Config:
    """Apply the command line's env and wrapper overrides to a checkpoint's config."""
    config = deepcopy(stored)
    if "env" in request.typed and request.config["env"] is None:
        raise InputError("env=none has nothing to replay on.")
    if "env" in request.typed:
        shaping = [name for name in (stored["env"] or {}).get("wrappers", ()) if name in _SHAPING]
        config["env"] = with_wrappers(request.config["env"], shaping)
        for name in {"task", "id"} & (stored["env"] or {}).keys() & config["env"].keys():
            config["env"][name] = stored["env"][name]  # another protocol, on the same task
        if config["env"].get("_target_") == (stored["env"] or {}).get("_target_"):
            for name in (name for name in ABOUT_ENV if config["env"].get(name) is None):
                config["env"][name] = stored["env"].get(name)
        for key, _ in flatten(request.config.get("wrapper", {}), "wrapper."):
            if key.split(".")[1] not in shaping:
                transplant(request.config, config, key)
    for name, wrapper in request.config.get("wrapper", {}).items():  # which the run may not know
        if "_target_" in wrapper:
            config["wrapper"].setdefault(name, wrapper)
    known = [key for key, _ in flatten(config)] + [f"env.{name}" for name in ABOUT_ENV]
    for key in request.typed:
        if is_under(key, ENV_GROUPS) and key not in ENV_GROUPS:
            if not any(is_under(k, [key]) for k in known) and not key.startswith("env.kwargs"):
                hint = suggest(key, [k for k in known if k.startswith(key.partition(".")[0])])
                raise InputError(f"{key} is not a setting of this checkpoint. {hint}")
            transplant(request.config, config, key)
    if "env.wrappers" in request.typed and "env.eval_wrappers" not in request.typed:
        config["env"]["eval_wrappers"] = config["env"]["wrappers"]
    return config
