"""Wrappers that put a camera's verdict in place of the env's reward."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fastwam.envs.rendering import open_training_camera, resize
from fastwam.envs.types import Env, Frame, Info, Reset, Step, Wrapper
from fastwam.errors import require_count
from fastwam.rewards.models import DistanceToGoal, GoalClassifier, score_frames

FRAME = "reward_frame"


class RewardCamera(Wrapper):
    """Withholds the reward, and leaves a frame in its place for a `RelabellingBuffer` to score.

    The reward is 0. `info` has the env's own as `env_reward`, and the frame after the action as
    `reward_frame`.

    Args:
        env: The env to look at.
        res_hw: The (height, width) that frames are resized to.
        camera: A camera's name, or None for the env's usual view.
        resolution: The (width, height) to draw at, if not `res_hw`. Match the videos'.
        draft: Have MuJoCo draw coarse meshes, with no shadows and no smoothing.
        draw_every: Draw at one step in so many, and repeat that frame until the next. An episode's
            first and last steps are always drawn.
        further_cameras: Their frames stand to the right of the first one's.
    """

    def __init__(
        self,
        env: Env,
        res_hw: Sequence[int] = (64, 64),
        camera: str | None = None,
        resolution: Sequence[int] | None = None,
        draft: bool = True,
        draw_every: int = 1,
        further_cameras: Sequence[str] = (),
    ) -> None:
        super().__init__(env)
        require_count("draw_every", draw_every)
        self._draw_every, self._steps = draw_every, 0
        self._size = tuple(reversed(res_hw))
        self._cameras = [
            open_training_camera(env, resolution or self._size, name, draft)
            for name in (camera, *further_cameras)
        ]

    def frame(self) -> Frame:
        """Return the scene as a reward model sees it."""
        return np.hstack([resize(camera.capture(), self._size) for camera in self._cameras])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._steps % self._draw_every == 0 or terminated or truncated:
            self._frame = self.frame()
        self._steps += 1
        info = {"env_reward": float(reward), **info, FRAME: self._frame}
        return obs, 0.0, terminated, truncated, info

    def close(self) -> None:
        for camera in self._cameras:
            camera.close()
        self.env.close()


class LearnedVisualReward(RewardCamera):
    """Replaces the reward with `model`'s, which `info` also has as `learned_reward`.

    The other arguments are `RewardCamera`'s.
    """

    def __init__(self, env: Env, model: nn.Module, *args: Any, **kwargs: Any) -> None:
        super().__init__(env, *args, **kwargs)
        self.model = model

    def step(self, action: Any) -> Step:
        obs, _, terminated, truncated, info = super().step(action)
        reward = info["learned_reward"] = score_frames(self.model, [info.pop(FRAME)]).item()
        return obs, reward, terminated, truncated, info


class DistanceToGoalLearnedVisualReward(LearnedVisualReward):
    """Rewards `-distance_scale * ||model(frame) - goal_emb||`, where `model` embeds frames."""

    def __init__(
        self,
        env: Env,
        model: nn.Module,
        goal_emb: ArrayLike | Tensor,
        distance_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(env, DistanceToGoal(model, goal_emb, distance_scale), **kwargs)


class GoalClassifierLearnedVisualReward(LearnedVisualReward):
    """Rewards the sigmoid of the logit that `model` gives a frame."""

    def __init__(self, env: Env, model: nn.Module, *args: Any, **kwargs: Any) -> None:
        super().__init__(env, GoalClassifier(model), *args, **kwargs)
