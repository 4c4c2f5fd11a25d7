"""Seeded rollouts, their scores, and the callback that runs them during training."""

from fastwam.evaluation.callback import EvalMetricCallback

__all__ = ["EvalMetricCallback"]
