"""Builds a run in which a teacher policy teaches a camera policy."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from gymnasium import spaces

from fastwam.agents.resume import AgentState
from fastwam.config.nodes import Config, is_under, transplant
from fastwam.config.request import Request
from fastwam.config.upgrade import upgraded
from fastwam.data.stats import compute_stats
from fastwam.envs.spaces import describe, describe_spaces
from fastwam.envs.types import layers_of
from fastwam.errors import InputError
from fastwam.imitation.dagger import ObservationTap, TaughtTask
from fastwam.imitation.distillation import Distillation
from fastwam.policies.layout import Layout
from fastwam.policies.policy import Policy
from fastwam.policies.preprocessor import Preprocessor
from fastwam.policies.sac import frame_keys
from fastwam.policies.stored import read_policy, stored_stats
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.runs.trust import require_trusted
from fastwam.training.agents import check_numbers
from fastwam.training.envs import STACKS, EnvFactory
from fastwam.training.imitation import make_model
from fastwam.training.layout import fitted_preprocessor, make_layout
from fastwam.training.run import Run, Stateful
from fastwam.training.setup import Setup

_FIRST_EPISODES = 10  # that the teacher plays for the statistics, and at least one of each task
_TEACHER_FILE = "teacher.json"
_STUDENTS_OWN = ("camera", "arm_state", "frame_stack")


def adopt_teachers_env(request: Request) -> None:
    """Give a new run its teacher's env, under the user's own settings, unless they chose an env."""
    config = request.config
    if config["teacher"] is None or config["resume"] is not None:
        return
    checkpoint = Checkpoint.open(Path(str(config["teacher"])).expanduser())
    stored = checkpoint.read("config.yaml")
    if not config["trust"]:
        require_trusted(stored, checkpoint.path, request.search_path)
    if "env" in request.typed or stored["env"] is None:
        return
    asked, theirs = dict(config), upgraded(stored)
    env: Config = theirs["env"]
    env |= {stack: [x for x in env[stack] if x not in _STUDENTS_OWN] for stack in STACKS}
    wrappers = {name: theirs["wrapper"][name] for stack in STACKS for name in env[stack]}
    config |= {"env": env, "wrapper": config["wrapper"] | wrappers}
    if env["_target_"] != (asked["env"] or {}).get("_target_"):
        raise InputError(f"The teacher learned on {env['_target_']}. Choose that with env=.")
    for key in (key for key in request.typed if is_under(key, ("env", "wrapper"))):
        transplant(asked, config, key)
    if "env.wrappers" in request.typed and "env.eval_wrappers" not in request.typed:
        env["eval_wrappers"] = env["wrappers"]


def build_distillation(setup: Setup) -> Run:
    settings, factory = setup.settings, _env_factory(setup)
    checkpoint = Checkpoint.open(Path(str(settings.teacher)).expanduser())
    digests = {"files": checkpoint.manifest["files"]}
    if setup.last is not None and setup.last.read(_TEACHER_FILE) != digests:
        raise InputError(f"{checkpoint.path} has changed since this run began to learn from it.")
    teacher = read_policy(checkpoint, "cpu", trust=True)  # a new run has vetted it
    tasks = [_taught(setup, each, teacher, index) for index, each in enumerate(factory.each)]
    evaluator = setup.evaluator()

    count, noise = max(_FIRST_EPISODES, len(tasks)), settings.algo["action_noise"]
    seeds = (derive_seed(settings.seed, Stream.DAGGER, n) for n in range(count))
    first = [tasks[n % len(tasks)].play(None, noise, seed) for n, seed in enumerate(seeds)]
    episodes = [each.episode for each in first]
    if setup.source is None:
        layout = make_layout(settings, episodes, factory.tasks)
        stats = None if layout.mode is None else compute_stats(episodes, layout.horizon)
        preprocessor = fitted_preprocessor(layout, stats, episodes)
    else:
        preprocessor = Preprocessor(
            Layout(**setup.source.read("layout.json")), stored_stats(setup.source)
        )
    env = setup.evaluation_envs[0][0]
    model = make_model(setup, preprocessor, (env.observation_space, env.action_space), None)
    assert isinstance(model, Distillation)
    model.set_teacher(tasks, first)

    policy = Policy.of(
        settings.limits.apply(replace(model.actor.spec, rate=setup.rate)), model.actor.actor
    )
    setup.check_metrics(evaluator, policy, may_act=True)
    stateful: dict[str, Stateful] = {"agent": AgentState(model), "schedules": setup.schedules}
    return Run(
        *(setup, model, evaluator, lambda: policy, preprocessor.stats, stateful),
        sim_steps=lambda: model.sim_steps,
        files={_TEACHER_FILE: digests},
    )


def _env_factory(setup: Setup) -> EnvFactory:
    """Return the run's envs, or refuse settings that distillation cannot go with."""
    settings, factory = setup.settings, setup.factory
    if settings.teacher is None:
        raise InputError("teacher= is required: the run whose policy is to teach this one.")
    if factory is None or factory.is_real:
        raise InputError("algo=distill needs a simulator, in which the student may try anything.")
    unused = {
        "data.path": settings.data.paths,
        "data.horizon": settings.data.horizon > 1,
        "data.transforms": settings.data.transforms,
        "data.previous_action": settings.data.previous_action,
        "normalizer.stats": settings.normalizer.stats,
        "reward": settings.reward_path or settings.signal != "env",
        "noise": settings.noise["type"] != "none",
        "frame_stack": "frame_stack" in factory.env["wrappers"],
    }
    if given := [key for key, is_set in unused.items() if is_set]:
        raise InputError(f"{given[0]} is set, but algo=distill learns from its teacher alone.")
    check_numbers(settings.algo)
    return factory


def _taught(setup: Setup, factory: EnvFactory, teacher: Policy, index: int) -> TaughtTask:
    settings = setup.settings
    env = setup.cleanup.enter_context(closing(factory.training_env(curriculum=settings.curriculum)))
    wanted = describe_spaces(teacher)
    fitting = [layer for layer in layers_of(env)[:-1] if describe_spaces(layer) == wanted]
    if not isinstance(env.action_space, spaces.Box):
        raise InputError(f"distill needs continuous actions, not {describe(env.action_space)}.")
    if not fitting:
        given = describe_spaces(layers_of(env)[0])
        raise InputError(f"The teacher maps {wanted}, but {factory.name} needs {given}.")
    teacher = replace(teacher.on(factory.name), spec=teacher.spec.executing(1))
    cameras = frame_keys(env.observation_space)
    task = TaughtTask(
        factory.name, env, ObservationTap(fitting[-1]), teacher, cameras, settings.eval.max_steps
    )
    env.reset(seed=derive_seed(settings.seed, Stream.TRAINING, index))
    return task
