"""Small envs whose right behaviour can be worked out by hand."""

import os
import signal
import time
from pathlib import Path
from weakref import WeakSet

import gymnasium as gym
import h5py
import imageio_ffmpeg
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes the step count, earns it as reward, and succeeds on the steps in `succeed_at`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    render_mode = "rgb_array"

    def __init__(self, succeed_at=None, terminate_at=None):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (2,))
        self._succeed_at, self._terminate_at = succeed_at, terminate_at
        self._obs = np.zeros(1, np.float32)  # reused, as some simulators do
        self.resets = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets.append((seed, options))
        self._obs[:] = 0
        return self._obs, {}

    def step(self, action):
        self._obs += 1
        step = int(self._obs[0])
        info = {} if self._succeed_at is None else {"success": float(step in self._succeed_at)}
        return self._obs, float(step), step == self._terminate_at, False, info

    def render(self):
        return np.full((20, 30, 3), 40 * min(int(self._obs[0]), 6), np.uint8)


class Point(gym.Env):
    """Steer a point on a line to the origin. Standing still earns about -10, and steering -1.3.

    `fault` happens at training's step `fault_at`, unless the file `fault_once` says that it has.
    """

    def __init__(
        self, scale=1.0, shift=0.0, discrete=False, fault=None, fault_at=0, fault_once=None
    ):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3) if discrete else spaces.Box(-1, 1, (1,))
        self._scale, self._shift, self._discrete = scale, shift, discrete
        self._fault, self._fault_at, self._fault_once = fault, fault_at, fault_once
        self._training_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._in_training = seed is None or seed < 2**30
        self._x, self._step = self.np_random.uniform(-1, 1), 0
        return self._observe(), {}

    def step(self, action):
        push = float(action) - 1 if self._discrete else float(action[0])
        self._x += 0.2 * push + 0.002 * self.np_random.normal()
        self._step += 1
        obs, reward = self._observe(), self._shift - self._scale * abs(self._x)
        self._training_steps += self._in_training
        if self._in_training and self._training_steps == self._fault_at:
            obs, reward = self._go_wrong(obs, reward)
        return obs, reward, False, self._step == 20, {"is_success": abs(self._x) < 0.2}

    def _observe(self):
        return np.array([self._x, 7.0], np.float32)

    def _go_wrong(self, obs, reward):
        if self._fault_once is not None:
            if Path(self._fault_once).exists():
                return obs, reward
            Path(self._fault_once).touch()
        if self._fault == "exit":
            os._exit(1)
        if self._fault == "hang":
            time.sleep(1000)
        if self._fault == "raise":
            raise RuntimeError("The simulator broke.")
        if self._fault.startswith("SIG"):
            os.killpg(0, signal.Signals[self._fault])
        return {"obs": (obs * np.inf, reward), "reward": (obs, np.nan)}.get(
            self._fault, (obs, reward)
        )


class Cliff(gym.Env):
    """Each step earns `reward`, and a positive action ends the episode."""

    def __init__(self, reward):
        self.observation_space = self.action_space = spaces.Box(-1, 1, (1,))
        self._reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._step += 1
        return np.zeros(1, np.float32), self._reward, bool(action[0] > 0), self._step == 20, {}


class TwoKeys(gym.ObservationWrapper):
    """`Point` with a dict observation, in float64, and a small image."""

    def __init__(self):
        super().__init__(Point())
        self.observation_space = spaces.Dict(
            x=spaces.Box(-np.inf, np.inf, (2,), np.float64),
            view=spaces.Box(0, 255, (36, 36, 3), np.uint8),
        )

    def observation(self, observation):
        return {"x": observation.astype(np.float64), "view": np.zeros((36, 36, 3), np.uint8)}


class SeenPoint(Point):
    """`Point`, drawn as a bar. With `scrambled`, its reward and its success are noise."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    render_mode = "rgb_array"

    def __init__(self, scrambled=False, **kwargs):
        super().__init__(**kwargs)
        self._noise = np.random.default_rng(0) if scrambled else None

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        if self._noise is not None:
            reward, info = 100 * self._noise.normal(), {"is_success": self._noise.random() < 0.9}
        return obs, reward, terminated, truncated, info

    def render(self):
        return draw_point(self._x)


class Arm(SeenPoint):
    """Stands in for hardware, and notes each call in `arm.log`, with a step's state and command."""

    def __init__(self, signals=True, offset=0.0):
        super().__init__()
        self._signals, self._offset = signals, np.float32([0, offset])
        self._note("open")

    def reset(self, *, seed=None, options=None):
        self._note("reset", seed)
        return super().reset(seed=seed)

    def step(self, action):
        self._note("step", self._x, float(action[0]))
        *result, info = super().step(action)
        return *result, info if self._signals else {}

    def close(self):
        self._note("close")

    def _observe(self):
        return super()._observe() + self._offset

    def _note(self, *words):
        with Path("arm.log").open("a") as file:
            print(*words, file=file)


class LonePoint(SeenPoint):
    """Draws only once every other has been closed and freed."""

    unclosed, alive = 0, WeakSet()

    def __init__(self):
        super().__init__()
        LonePoint.unclosed += 1
        LonePoint.alive.add(self)
        self._cycle = self  # as a simulator has

    def render(self):
        assert (LonePoint.unclosed, len(LonePoint.alive)) == (1, 1)
        return super().render()

    def close(self):
        LonePoint.unclosed -= 1


def draw_point(x):
    bar = np.exp(-np.square((np.linspace(-1.5, 1.5, 32) - x) / 0.2))
    return (np.tile(bar[:, None], (32, 1, 1)) * (250, 120, 40)).astype(np.uint8)


class SplitPoint(gym.ObservationWrapper):
    """`Point` with a dict observation, whose keys have scales of their own."""

    def __init__(self, **kwargs):
        super().__init__(Point(**kwargs))
        part = spaces.Box(-np.inf, np.inf, (1,))
        self.observation_space = spaces.Dict(x=part, far=part)

    def observation(self, observation):
        return {"x": observation[:1], "far": 100 + 30 * observation[:1]}


class Aimed(Point):
    """`Point`, which is to stop at `aim`. The observation does not say where that is."""

    metadata, render_mode = SeenPoint.metadata, "rgb_array"

    def __init__(self, aim, **kwargs):
        super().__init__(**kwargs)
        self._aim = aim

    def step(self, action):
        obs, _, terminated, truncated, _ = super().step(action)
        distance = abs(self._x - self._aim)
        return obs, -self._scale * distance, terminated, truncated, {"is_success": distance < 0.2}

    def render(self):
        return draw_point(self._x)


class GoalPoint(gym.Env):
    """Steer a point in a plane to a goal. Each step costs 1, unless it ends there."""

    metadata, render_mode = SeenPoint.metadata, "rgb_array"
    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), spaces.Box(-9, 9, (2,)))
    )

    def __init__(self, ends=False):
        self._ends = ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self._x, self._goal), self._step = self.np_random.uniform(2, 4, (2, 2)), 0
        return self._observe(), {}

    def step(self, action):
        self._x, self._step = (self._x + 0.25 * action).clip(1, 5), self._step + 1
        obs = self._observe()
        reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {}))
        return obs, reward, self._ends and not reward, self._step == 15, {"is_success": not reward}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > 0.12)

    def render(self):
        return draw_point(self._x[0] - 3)

    def _observe(self):
        values = np.float32([self._x, self._x, self._goal])
        return dict(zip(("observation", "achieved_goal", "desired_goal"), values, strict=True))


class Given(gym.Env):
    """Has the action space of that name, and keeps the last action."""

    ACTIONS = {
        "plain": spaces.Box(-1, 1, (2,)),
        "integers": spaces.Box(-3, 3, (2,), np.int64),
        "unbounded": spaces.Box(np.float32([-1, -np.inf]), np.float32([1, np.inf])),
        "fixed": spaces.Box(np.float32([-1, 0]), np.float32([1, 0])),
        "dict": spaces.Dict(arm=spaces.Box(-1, 1, (2,))),
    }
    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, actions="plain", four_values=False):
        self.action_space, self._four_values = self.ACTIONS[actions], four_values

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.action, flags = action, [False] * (1 if self._four_values else 2)
        return np.zeros(2, np.float32), 0.0, *flags, {}


class OldApi(Given):
    def reset(self):
        return np.zeros(2, np.float32)


gym.register("Arm-v0", Arm)
gym.register("Left-v0", Aimed, kwargs={"aim": -0.5})
gym.register("Right-v0", Aimed, kwargs={"aim": 0.5, "scale": 100.0})
gym.register("GoalPoint-v0", GoalPoint)
gym.register("Given-v0", Given, max_episode_steps=10)
gym.register("OldApi-v0", OldApi, max_episode_steps=10)
gym.register("SeenPoint-v0", SeenPoint)
gym.register("LonePoint-v0", LonePoint)
gym.register("SplitPoint-v0", SplitPoint)
gym.register("Point-v0", Point)
gym.register("TwoKeys-v0", TwoKeys)

# Overrides for a quick run on `Point`.
POINT = ["env=gym", "env.id=Point-v0", "env.real=false"]
POINT += ["video.episodes=0", "eval.episodes=3", "eval.stop_at=null"]
TINY_SAC = ["algo.net_arch=[16,16]", "algo.batch_size=16", "algo.learning_starts=30"]
TINY_STOCK = ["algo.policy_kwargs.net_arch=[16]", "algo.batch_size=16"]
SEEN_POINT = [*POINT, "env.id=SeenPoint-v0"]
TINY_PIXELS = ["algo=pixel_sac", *TINY_SAC, "wrapper.camera.resolution=[16,16]"]
TINY_BC = ["algo.net_arch=[32]", "algo.batch_size=32", "data.horizon=4", "algo.execute=2"]


def write_demonstrations(path, episodes=20, frames=False, noise=0.0, aim=0.0):
    """Steer `Point` straight to `aim`, and store that in robomimic's layout."""
    env, rng = Point(), np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for seed in range(episodes):
            states, actions, rewards = [env.reset(seed=seed)[0]], [], []
            for _ in range(20):
                wobble = noise * rng.normal()
                actions.append(np.clip(-5 * (states[-1][:1] - aim) + wobble, -1, 1))
                obs, reward, *_ = env.step(actions[-1])
                states.append(obs)
                rewards.append(reward)
            demo = file.create_group(f"data/demo_{seed}")
            demo["obs/state"], demo["next_obs/state"] = states[:-1], states[1:]
            demo["actions"], demo["rewards"] = actions, rewards
            if frames:
                demo["obs/front_image"] = np.zeros((20, 16, 16, 3), np.uint8)
    return path


def write_video(path, frames, fps=10, codec="libx264"):
    size = frames[0].shape[1::-1]
    writer = imageio_ffmpeg.write_frames(str(path), size, fps=fps, codec=codec, macro_block_size=1)
    writer.send(None)
    for frame in frames:
        writer.send(np.ascontiguousarray(frame))
    writer.close()
    return path


def point_clips(count):
    """Films of `SeenPoint` on its way to the origin, from either side."""
    starts = np.linspace(0.8, 1.0, count) * (-1) ** np.arange(count)
    return [np.stack([draw_point(x) for x in np.linspace(start, 0, 12)]) for start in starts]
