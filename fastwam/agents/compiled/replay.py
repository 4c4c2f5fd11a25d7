"""Reads n-step transitions from the replay buffer's arrays, which are (row, env, ...)."""

import numpy as np

from fastwam.agents.compiled.jit import entry


@entry
def sum_returns(
    steps: tuple[np.ndarray, np.ndarray, np.ndarray],
    firsts: np.ndarray,
    newest: int,
    n_steps: int,
    gamma: float,
    reward_scale: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow each transition for `n_steps`, or to its episode's end, or to the `newest` row.

    Args:
        steps: The buffer's rewards, dones and timeouts.
        firsts: Each transition's index, which is `row * envs + env`.
        reward_scale: A factor for each reward, and the size to which it is then clipped.

    Returns:
        The last step's index, the return, and the discount on the value after it.
    """
    rewards, dones, timeouts = steps
    rows, envs = rewards.shape
    factor, limit = reward_scale
    lasts = np.empty_like(firsts)
    returns, discounts = np.empty(len(firsts), np.float32), np.empty(len(firsts), np.float32)
    for i in range(len(firsts)):
        row, env = divmod(firsts[i], envs)
        total, discount = 0.0, 1.0
        for taken in range(1, n_steps + 1):
            total += discount * min(max(rewards[row, env] * factor, -limit), limit)
            discount *= gamma
            if taken == n_steps or dones[row, env] or timeouts[row, env] or row == newest:
                break
            row = (row + 1) % rows
        terminal = dones[row, env] and not timeouts[row, env]
        lasts[i], returns[i], discounts[i] = row * envs + env, total, 0.0 if terminal else discount
    return lasts, returns, discounts


@entry
def take(
    table: np.ndarray, indices: np.ndarray, mean: np.ndarray, scale: np.ndarray, limit: float
) -> np.ndarray:
    """Return `clip((table[indices] - mean) * scale)` in float32."""
    out = np.empty((len(indices), table.shape[1]), np.float32)
    for i in range(len(indices)):
        for j in range(table.shape[1]):
            value = (table[indices[i], j] - mean[j]) * scale[j]
            out[i, j] = -limit if value < -limit else limit if value > limit else value
    return out


@entry
def steps_left(dones: np.ndarray, indices: np.ndarray, newest: int) -> np.ndarray:
    """Return how many stored steps each index's episode has from there on, its own included."""
    rows, envs = dones.shape
    counts = np.ones_like(indices)
    for i in range(len(indices)):
        row, env = divmod(indices[i], envs)
        while not dones[row, env] and row != newest:
            row = (row + 1) % rows
            counts[i] += 1
    return counts
