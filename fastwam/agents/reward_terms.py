"""Logs the terms of an env's reward during training."""

from numbers import Real

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.envs.batched import REWARD_TERM


class RewardTermsCallback(BaseCallback):
    """Logs the mean of each `reward_NAME` in the first env's `info` as `reward_terms/NAME`."""

    def _on_step(self) -> bool:
        for key, value in self.locals["infos"][0].items():
            if str(key).startswith(REWARD_TERM) and isinstance(value, Real):
                name = key.removeprefix(REWARD_TERM)
                self.logger.record_mean(f"reward_terms/{name}", float(value))
        return True
