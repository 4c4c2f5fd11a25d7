"""The callbacks that tell how a run is going."""

import logging
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.evaluation.callback import EvalMetricCallback
from fastwam.evaluation.scores import describe_scores, describe_tasks
from fastwam.runs.progress import ProgressDisplay
from fastwam.training.run import Run

log = logging.getLogger(__name__)


class EvalLogCallback(BaseCallback):
    """Adds each evaluation to `evaluations.jsonl` and to the log.

    Attributes:
        latest: The last evaluation's record.
    """

    parent: EvalMetricCallback

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self.latest: dict[str, Any] = {}

    def latest_score(self) -> str:
        return describe_scores(self.latest) if self.latest else ""

    def _on_step(self) -> bool:
        self.latest = self._run.progress(self.parent.train_seconds) | self.parent.result.record()
        self._run.setup.folder.add_evaluation(self.latest)
        said = self.latest_score() + describe_tasks(self.latest)
        log.info("Step %s: %s", f"{self.num_timesteps:,}", said)
        return True


class ProgressCallback(BaseCallback):
    """Moves the progress bar."""

    def __init__(self, display: ProgressDisplay) -> None:
        super().__init__()
        self._display = display

    def _on_step(self) -> bool:
        self._display.update(self.num_timesteps)
        return True
