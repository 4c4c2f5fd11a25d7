"""What the networks' outputs stand for: the squashed Gaussian and the value heads, in lanes.

A critic with one output is a scalar one. Any other's atoms run from 0 to `horizon`. Only the first
`size` columns of a matrix are samples, and the rest fill up its last block.
"""

import numpy as np

from fastwam.agents.compiled.jit import inner
from fastwam.agents.compiled.lanes import (
    WIDTH,
    Matrix,
    clamp,
    exp,
    full,
    load,
    log,
    matrix,
    span,
    store,
    where_less,
)

F = np.float32
_LEAST_LOG_STD, _MOST_LOG_STD, _EPSILON = -20.0, 2.0, 1e-6  # as in SB3
_LEAST_LOGIT = -30.0  # below the largest. Smaller probabilities would make subnormal gradients.


@inner
def total(row: Matrix, size: int) -> float:
    result = 0.0
    for sample in range(size):
        result += row[0, sample]
    return result


@inner
def draw(outputs: Matrix, noise: Matrix, actions: Matrix) -> Matrix:
    """Write `tanh(mean + std * noise)` to `actions`, and return its log-probability, (1, B)."""
    log_probs = matrix(1, span(noise))
    for block in range(0, span(noise), WIDTH):
        log_prob = full(-0.5 * np.log(2 * np.pi) * len(noise))
        for j in range(len(noise)):
            log_std = clamp(load(outputs, len(noise) + j, block), _LEAST_LOG_STD, _MOST_LOG_STD)
            normal = load(noise, j, block)
            action = 1 - 2 / (exp(2 * (load(outputs, j, block) + exp(log_std) * normal)) + 1)
            store(actions, j, block, action)
            log_prob -= 0.5 * normal * normal + log_std + log(1 - action * action + _EPSILON)
        store(log_probs, 0, block, log_prob)
    return log_probs


@inner
def actor_gradient(
    outputs: Matrix, noise: Matrix, actions: Matrix, slopes: Matrix, temperatures: Matrix, size: int
) -> None:
    """Replace `outputs` by the gradient of `mean(temperature * log_prob - value)`.

    `slopes` is the value's gradient by the actions.
    """
    for block in range(0, span(noise), WIDTH):
        temperature = load(temperatures, 0, block)
        for j in range(len(noise)):
            action, log_std = load(actions, j, block), load(outputs, len(noise) + j, block)
            squash = 1 - action * action
            by_action = 2 * temperature * action / (squash + _EPSILON) - load(slopes, j, block)
            by_mean = by_action * squash
            by_log_std = by_mean * exp(log_std) * load(noise, j, block) - temperature
            by_log_std = where_less(log_std, _LEAST_LOG_STD, 0.0, by_log_std)
            by_log_std = where_less(_MOST_LOG_STD, log_std, 0.0, by_log_std)
            store(outputs, j, block, by_mean / size)
            store(outputs, len(noise) + j, block, by_log_std / size)


@inner
def read(outputs: Matrix, horizon: float) -> tuple[Matrix, Matrix]:
    """Return a critic's predictions, (N, B), and two rows: their value, and the log-sum-exp."""
    if len(outputs) == 1:
        return outputs, outputs
    predictions, values = matrix(len(outputs), span(outputs)), matrix(2, span(outputs))
    for block in range(0, span(outputs), WIDTH):
        top = load(outputs, 0, block)
        for j in range(len(outputs)):
            top = where_less(top, load(outputs, j, block), load(outputs, j, block), top)
        mass = moment = full(0.0)
        for j in range(len(outputs)):
            weight = exp(clamp(load(outputs, j, block) - top, _LEAST_LOGIT, 0.0))
            store(predictions, j, block, weight)
            mass, moment = mass + weight, moment + weight * j
        scale = 1 / mass
        for j in range(len(outputs)):
            store(predictions, j, block, load(predictions, j, block) * scale)
        store(values, 0, block, moment * scale * (horizon / (len(outputs) - 1)))
        store(values, 1, block, top + log(mass))
    return predictions, values


@inner
def value_gradient(predictions: Matrix, values: Matrix, horizon: float) -> Matrix:
    """Return the derivative of each value by its critic's outputs."""
    atoms = len(predictions)
    gradient, spacing = matrix(atoms, span(values)), horizon / max(atoms - 1, 1)
    for block in range(0, span(values), WIDTH):
        for j in range(atoms):
            slope = load(predictions, j, block) * (j * spacing - load(values, 0, block))
            store(gradient, j, block, full(1.0) if atoms == 1 else slope)
    return gradient


@inner
def td_target(
    prediction: Matrix, rewards: np.ndarray, discounts: np.ndarray, bonus: Matrix, horizon: float
) -> Matrix:
    """Return the target for `reward + discount * (prediction + bonus)`."""
    last, size = len(prediction) - 1, len(rewards)
    target = matrix(last + 1, size)
    for block in range(0, size, WIDTH):
        for j in range(last + 1):
            store(target, j, block, full(0.0))
    if last == 0:
        for i in range(size):
            target[0, i] = rewards[i] + discounts[i] * (prediction[0, i] + bonus[0, i])
        return target

    shifts = np.empty(size, np.float32)  # in atoms
    for i in range(size):
        shifts[i] = (rewards[i] + discounts[i] * bonus[0, i]) * last / horizon
    for j in range(last + 1):
        for i in range(size):  # each moved atom splits its mass between its two neighbours
            position = shifts[i] + discounts[i] * F(j)
            position = F(0) if position < 0 else F(last) if position > last else position
            lower = np.uintp(min(int(position if position >= 0 else F(0)), last - 1))
            upper_mass = (position - F(lower)) * prediction[j, i]
            target[lower, i] += prediction[j, i] - upper_mass
            target[lower + np.uintp(1), i] += upper_mass
    return target


@inner
def critic_loss(outputs: Matrix, target: Matrix, horizon: float, size: int) -> float:
    """Sum half the squared error, or the cross-entropy. Its mean's gradient replaces `outputs`."""
    predictions, values = read(outputs, horizon)
    losses = matrix(1, size)
    for block in range(0, size, WIDTH):
        loss = full(0.0)
        for j in range(len(outputs)):
            error = load(predictions, j, block) - load(target, j, block)
            if len(outputs) == 1:
                loss += 0.5 * error * error
            else:
                loss += load(target, j, block) * (load(values, 1, block) - load(outputs, j, block))
            store(outputs, j, block, error * (1 / size))
        store(losses, 0, block, loss)
    return total(losses, size)
