"""A run that learns from demonstrations alone."""

import logging
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any

from fastwam.errors import InputError
from fastwam.imitation.codec import Codec
from fastwam.imitation.held_out import HeldOut, HeldOutCallback
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.seeds import Stream, derive_seed
from fastwam.workflows.build_agent import check_numbers
from fastwam.workflows.build_imitator import (
    data_spaces,
    imitation_stats,
    make_imitator,
    make_layout,
    split_episodes,
)
from fastwam.workflows.build_tokenizer import make_tokenizer
from fastwam.workflows.checkpoints import policy_files, stored_stats, stored_tokenizer
from fastwam.workflows.matching import require_matching_data
from fastwam.workflows.training import Training

log = logging.getLogger(__name__)


class ImitationTraining(Training):
    def _build(self, last: Checkpoint | None, cleanup: ExitStack) -> None:
        settings, episodes = self.settings, self.demonstrations
        if episodes is None:
            raise InputError("data.path= is required for imitation.")
        if settings.noise["type"] != "none":
            raise InputError(
                f"noise={settings.noise['type']} is set, but imitation takes no noise."
            )
        check_numbers(settings.algo)
        layout = make_layout(settings, episodes)

        if self.recipe is None:
            fitting, held = split_episodes(episodes)
            spaces = data_spaces(layout)
            self.evaluator = self._held_out_evaluator(HeldOut(held))
        else:
            env = cleanup.enter_context(closing(self.recipe.evaluation_env()))
            require_matching_data(episodes, settings.data, self.recipe, env, layout.cameras)
            fitting, spaces = list(episodes), (env.observation_space, env.action_space)
            self.evaluator = self._rollout_evaluator(env)

        stats = imitation_stats(settings, layout, fitting) if last is None else stored_stats(last)
        self.codec = Codec(layout, stats)
        samples = self.codec.samples(fitting)
        self.tokenizer = None if last is None else stored_tokenizer(last)
        if last is None and settings.algo["transformer"] is not None:
            self.tokenizer = make_tokenizer(settings.tokenizer, samples.chunks.numpy())

        live: dict[str, Any] = {k.removeprefix("algo."): s for k, s in self.schedules.items()}
        live |= {"seed": derive_seed(settings.seed, Stream.AGENT), "device": settings.device}
        self.model = self.imitator = make_imitator(
            settings.algo, self.codec, *spaces, self.tokenizer, **live
        )
        self.imitator.set_samples(samples)
        log.info("Fitting %d of %d episodes.", len(fitting), len(episodes))

    def _held_out_evaluator(self, held_out: HeldOut) -> HeldOutCallback:
        if self._adaptive():
            raise InputError("An adaptive schedule follows evaluation in an env, but env=none.")

        def keep_best() -> None:
            self._save_best()
            held_out.plot(self.imitator.actor, self.run.predictions)

        return HeldOutCallback(
            lambda: held_out.errors(self.imitator.actor),
            self.settings.eval.every,
            keep_best,
            self._record_evaluation,
        )

    def _policy_files(self) -> dict[str, Any]:
        files = policy_files(
            self.model, self.config, self.model.observation_space, self.codec.stats
        )
        files["layout.json"] = asdict(self.codec.layout)
        return files if self.tokenizer is None else files | self.tokenizer.to_files()
