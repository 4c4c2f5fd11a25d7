"""Plays a stored policy on each of its tasks, for `eval.py` and for the end of a run."""

from contextlib import ExitStack, closing

from fastwam.evaluation.runner import EpisodeRunner, Rollout, declared_aggregations
from fastwam.evaluation.scores import Evaluation
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.policies.policy import Policy
from fastwam.runs.seeds import first_evaluation_seed
from fastwam.training.envs import EnvFactory


def play_tasks(
    policy: Policy,
    factory: EnvFactory,
    seed: int,
    episodes: int,
    deterministic: bool,
    max_steps: int,
) -> tuple[Evaluation, dict[str, dict[str, float]]]:
    """Return the episodes of each task in turn, and their metrics."""
    rollouts: list[Rollout] = []
    for each in factory.each:
        with ExitStack() as cleanup:
            env = cleanup.enter_context(closing(each.evaluation_env()))
            envs, copier = SideBySide([env]), factory.copier(env, cleanup)
            runner = EpisodeRunner(envs, deterministic, max_steps, task=each.name, make_copy=copier)
            rollouts += runner.play(policy, first_evaluation_seed(seed), episodes)
            declared = declared_aggregations(envs)
    return Evaluation(rollouts), Evaluation(rollouts).aggregate(declared)
