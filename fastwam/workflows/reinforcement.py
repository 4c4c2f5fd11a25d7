"""A run that learns from rewards."""

import logging
from contextlib import ExitStack, closing
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.agents.guard import VecFiniteGuard
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import ScheduleCallback
from fastwam.agents.state import complete_step
from fastwam.data.episodes import Demonstrations
from fastwam.envs.normalize import ObservationNormalizer, capture_normalizer, restore_normalizer
from fastwam.envs.spaces import describe_spaces
from fastwam.errors import InputError
from fastwam.runs.checkpoint import Checkpoint
from fastwam.workflows.build_agent import check_agent, make_agent
from fastwam.workflows.build_env import EnvRecipe, OuterWrapper
from fastwam.workflows.build_normalizer import find_stats, normalize
from fastwam.workflows.build_schedules import driven_settings
from fastwam.workflows.checkpoints import policy_files, stored_stats
from fastwam.workflows.matching import require_matching_data
from fastwam.workflows.training import Snapshot, Training

log = logging.getLogger(__name__)


class ReinforcementTraining(Training):
    def _build(self, last: Checkpoint | None, cleanup: ExitStack) -> None:
        settings, recipe = self.settings, self.recipe
        if recipe is None:
            raise InputError("env=none is for algo=bc and bc_tokens. The others need a simulator.")
        raw = recipe.training_envs(
            settings.n_envs, settings.subprocess, self._outer_wrapper(recipe)
        )
        self.envs = cleanup.enter_context(closing(VecFiniteGuard(raw)))
        eval_env = cleanup.enter_context(closing(recipe.evaluation_env()))
        if (ours := describe_spaces(raw)) != (theirs := describe_spaces(eval_env)):
            raise InputError(f"env.wrappers gives {ours}, but env.eval_wrappers gives {theirs}.")
        check_agent(settings, self.envs)
        self.evaluator = self._rollout_evaluator(eval_env)
        if self.demonstrations is not None:
            require_matching_data(self.demonstrations, settings.data, recipe, eval_env)

        self.stats = (
            find_stats(settings, recipe, raw.observation_space, self.demonstrations)
            if last is None
            else stored_stats(last)
        )
        upright = BaseAlgorithm._wrap_env(self.envs)  # images channels first, before the normalizer
        envs = normalize(upright, settings.normalizer, self.stats, settings.algo.get("gamma", 0.99))
        self.model = make_agent(settings, envs, self.schedules)
        if self.demonstrations is not None:
            self._mix_in(self.demonstrations, recipe)

    def _outer_wrapper(self, recipe: EnvRecipe) -> OuterWrapper:
        """Return what wraps the training envs alone."""
        return None

    def _mix_in(self, demonstrations: Demonstrations, recipe: EnvRecipe) -> None:
        if not isinstance(self.model, FastSAC) or self.model.takes_frames:
            name = type(self.model).__name__
            raise InputError(
                f"data.path is set, but {name} takes no demonstrations. algo=sac does."
            )
        if self.settings.data.transforms:
            raise InputError("data.transforms is for imitation: SAC acts in the env's own units.")
        if "reward_scale" in recipe.env["wrappers"] or self.settings.normalizer.rewards:
            raise InputError("Demonstrations hold the env's own rewards, so do not rescale them.")
        self.model.use_demonstrations(demonstration_buffer(self.model, demonstrations))
        log.info("Mixing in %d demonstrations.", len(demonstrations))

    def _learn(self, steps: int, callbacks: list[BaseCallback]) -> None:
        scheduler = ScheduleCallback(driven_settings(self.schedules, self.model, self.envs))
        super()._learn(steps, [*callbacks, scheduler])
        if self.evaluator.solved and self.model.num_timesteps < self.settings.steps:
            complete_step(self.model, self.evaluator.locals)

    def progress(self) -> dict[str, Any]:
        return {**super().progress(), "sim_steps": self.envs.sim_steps}

    def _policy_files(self) -> dict[str, Any]:
        normalizer = ObservationNormalizer.of(self.model.get_vec_normalize_env())
        files = policy_files(self.model, self.config, self.envs.observation_space, self.stats)
        return {**files, "normalizer.json": normalizer.to_json()}

    def _capture(self) -> Snapshot:
        files, facts = super()._capture()
        normalized = self.model.get_vec_normalize_env()
        files["resume.pt"] |= {
            "episodes": self.envs.env_method("journal"),
            "normalizer": None if normalized is None else capture_normalizer(normalized),
        }
        return files, facts

    def _restore(self, last: Checkpoint, state: dict[str, Any]) -> None:
        super()._restore(last, state)
        self.envs.steps, self.envs.sim_steps = last.manifest["step"], last.manifest["sim_steps"]
        if (normalized := self.model.get_vec_normalize_env()) is not None:
            restore_normalizer(normalized, state["normalizer"])
        for index, journal in enumerate(state["episodes"]):
            if not self.envs.env_method("replay", journal, indices=index)[0]:
                log.warning(
                    "Env %d did not repeat its episode from the seed and the actions, so the run "
                    "will differ from an unbroken one.",
                    index,
                )
