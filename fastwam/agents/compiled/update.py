"""A burst of SAC updates in one call, and the exploring actor's step."""

from typing import NamedTuple

import numpy as np

from fastwam.agents.compiled import heads
from fastwam.agents.compiled.jit import entry, inner
from fastwam.agents.compiled.lanes import (
    WIDTH,
    Matrix,
    clear,
    full,
    load,
    matrix,
    span,
    store,
    transpose,
    where_less,
)
from fastwam.agents.compiled.mlp import (
    FIRST,
    FOLLOWER,
    ONLINE,
    RUNNING,
    Descent,
    Ensemble,
    descend,
    forward,
    input_gradient,
)
from fastwam.agents.update import ACTION_COST_HALF_LIFE


class Agent(NamedTuple):
    """`FastSAC`'s networks and settings. The arrays are updated in place."""

    actor: Ensemble
    critics: Ensemble
    actor_descent: Descent
    critic_descent: Descent
    actor_steps: np.ndarray
    critic_steps: np.ndarray
    temperature: tuple[np.ndarray, ...]  # each task's logarithm, and Adam's mean, square and steps
    learns_temperature: bool
    target_entropy: float
    horizon: float
    takes_lowest: bool
    policy_delay: int
    action_cost: float


@entry
def update(
    agent: Agent, batches: tuple[np.ndarray, ...], n_updates: int, losses: np.ndarray
) -> None:
    """Make an update from each of the stacked `batches`, after `n_updates` earlier ones.

    Each writes a row of `losses`: the critics' loss and, where the actor is updated too, its loss,
    its entropy and the mean temperature.
    """
    observations, actions, next_observations, rewards, discounts, noises, next_noises = batches
    for n in range(len(observations)):
        size, temperature = observations.shape[1], _temperatures(agent, observations[n])
        pairs = _stack(observations[n], actions[n])
        following = _stack(next_observations[n], next_noises[n])
        reward, discount = rewards[n].reshape(size), discounts[n].reshape(size)
        target = _critic_target(agent, following, pairs, reward, discount, temperature)
        losses[n, 0] = _update_critics(agent, pairs, following, target, size)
        if (n_updates + n) % agent.policy_delay == 0:
            drawn = _stack(observations[n], noises[n])
            losses[n, 1], log_probs = _update_actor(agent, drawn, temperature, size)
            losses[n, 2] = -heads.total(log_probs, size) / size
            losses[n, 3] = heads.total(temperature, size) / size
            if agent.learns_temperature:
                _update_temperatures(agent, observations[n], log_probs)


@entry
def explore(actor: Ensemble, observations: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """Write the actions for (B, O) observations and (B, A) noise to `out`."""
    x, observed = _stack(observations, noise), observations.shape[1]
    outputs = forward(actor, FIRST, ONLINE, x[:observed], len(out), RUNNING).inputs[-1]
    heads.draw(outputs, x[observed:], x[observed:])
    for sample in range(len(out)):
        for j in range(out.shape[1]):
            out[sample, j] = x[observed + j, sample]


@inner
def _stack(observations: np.ndarray, other: np.ndarray) -> Matrix:
    """Join (B, O) and (B, A) into the critics' input, (O + A, B)."""
    observed = observations.shape[1]
    x = matrix(observed + other.shape[1], len(other))
    transpose(observations, observed, x[:observed])
    transpose(other, other.shape[1], x[observed:])
    return x


@inner
def _beside(net: Ensemble, x: Matrix, others: Matrix, size: int) -> Matrix:
    """Under batch norm, return `size` samples of `x` and then as many of `others`."""
    if not net.batch_norm:
        return x
    both = matrix(len(x), 2 * size)
    for row in range(len(x)):
        for block in range(0, size, WIDTH):
            store(both, row, block, load(x, row, block))
        for block in range(0, size, WIDTH):  # which may run on into the spare block
            store(both, row, size + block, load(others, row, block))
    clear(both, 2 * size)
    return both


@inner
def _actor_rows(agent: Agent) -> tuple[int, int]:
    """Return where the actor's input begins and ends in the critics'."""
    observed = agent.critics.sizes[0] - agent.actor.sizes[-1] // 2
    return observed - agent.actor.sizes[0], observed


@inner
def _task(agent: Agent, observation: np.ndarray) -> int:
    """Where there are several tasks, an observation ends with its one-hot code."""
    tasks, found = len(agent.temperature[0]), 0
    for task in range(1, tasks):
        found += task * (observation[len(observation) - tasks + task] > 0)
    return found


@inner
def _temperatures(agent: Agent, observations: np.ndarray) -> Matrix:
    """Return the temperature of each observation's task, (1, B)."""
    row = matrix(1, len(observations))
    store(row, 0, span(row) - WIDTH, full(0.0))
    for i in range(len(observations)):
        row[0, i] = np.exp(np.float64(agent.temperature[0][_task(agent, observations[i])]))
    return row


@inner
def _critic_target(
    agent: Agent,
    x: Matrix,
    pairs: Matrix,
    rewards: np.ndarray,
    discounts: np.ndarray,
    temperature: Matrix,
) -> Matrix:
    """`x` holds the next observations above noise, which becomes the next actions."""
    first, observed = _actor_rows(agent)
    size = len(rewards)
    outputs = forward(agent.actor, FIRST, ONLINE, x[first:observed], size, RUNNING).inputs[-1]
    bonus = heads.draw(outputs, x[observed:], x[observed:])
    for block in range(0, span(x), WIDTH):
        store(bonus, 0, block, -1.0 * load(temperature, 0, block) * load(bonus, 0, block))

    prediction = value = x = _beside(agent.critics, x, pairs, size)
    for member in range(agent.critics.members):
        outputs = forward(agent.critics, member, FOLLOWER, x, size, 2 * size).inputs[-1]
        predictions, values = heads.read(outputs, agent.horizon)
        prediction, value = _reduce(agent, member, prediction, value, predictions, values)
    return heads.td_target(prediction, rewards, discounts, bonus, agent.horizon)


@inner
def _update_critics(agent: Agent, x: Matrix, following: Matrix, target: Matrix, size: int) -> float:
    x = _beside(agent.critics, x, following, size)
    agent.critic_steps[0] += 1
    loss, step = 0.0, np.float64(agent.critic_steps[0])
    for member in range(agent.critics.members):
        tape = forward(agent.critics, member, ONLINE, x, size, 2 * size)
        loss += heads.critic_loss(tape.inputs[-1], target, agent.horizon, size)
        descend(agent.critics, member, tape, tape.inputs[-1], size, step, agent.critic_descent)
    return loss / size


@inner
def _update_actor(agent: Agent, x: Matrix, temperature: Matrix, size: int) -> tuple[float, Matrix]:
    """`x` holds the observations above noise. Return the loss and the log-probabilities."""
    first, observed = _actor_rows(agent)
    noise, actions = x[observed:].copy(), x[observed:]
    tape = forward(agent.actor, FIRST, ONLINE, x[first:observed], size, RUNNING)
    outputs = tape.inputs[-1]
    log_probs = heads.draw(outputs, noise, actions)

    slope = value = x
    for member in range(agent.critics.members):
        critic_tape = forward(agent.critics, member, ONLINE, x, size, RUNNING)
        predictions, values = heads.read(critic_tape.inputs[-1], agent.horizon)
        by_outputs = heads.value_gradient(predictions, values, agent.horizon)
        slopes = input_gradient(agent.critics, member, critic_tape, by_outputs, observed)
        slope, value = _reduce(agent, member, slope, value, slopes, values)

    cost = agent.action_cost / (1 + agent.actor_steps[0] / ACTION_COST_HALF_LIFE)
    loss = _charge(cost, actions, slope, size) if cost else 0.0
    heads.actor_gradient(outputs, noise, actions, slope, temperature, size)
    agent.actor_steps[0] += 1
    step = np.float64(agent.actor_steps[0])
    descend(agent.actor, FIRST, tape, outputs, size, step, agent.actor_descent)
    for i in range(size):
        loss += temperature[0, i] * log_probs[0, i] - value[0, i]
    return loss / size, log_probs


@inner
def _charge(cost: float, actions: Matrix, slope: Matrix, size: int) -> float:
    """Return the sum of `cost * action**2`, and take its gradient from the value's `slope`."""
    total = 0.0
    for j in range(len(actions)):
        for i in range(size):
            total += cost * actions[j, i] ** 2
            slope[j, i] -= 2 * cost * actions[j, i]
    return total


@inner
def _update_temperatures(agent: Agent, observations: np.ndarray, log_probs: Matrix) -> None:
    logarithm, mean, square, steps = agent.temperature
    excess = np.zeros(len(logarithm))  # of each task's entropy, summed
    for i in range(len(observations)):
        excess[_task(agent, observations[i])] -= log_probs[0, i] + agent.target_entropy
    steps[0] += 1
    stride = agent.actor_descent.learning_rate / (1 - 0.9 ** steps[0])
    for t in range(len(logarithm)):
        gradient = excess[t] / len(observations)
        mean[t] = 0.9 * mean[t] + 0.1 * gradient
        square[t] = 0.999 * square[t] + 0.001 * gradient * gradient
        logarithm[t] -= stride * mean[t] / (np.sqrt(square[t] / (1 - 0.999 ** steps[0])) + 1e-8)


@inner
def _reduce(
    agent: Agent, member: int, so_far: Matrix, value: Matrix, own: Matrix, own_value: Matrix
) -> tuple[Matrix, Matrix]:
    """Fold a critic's rows and value into those of the lowest critic so far, or of their mean."""
    if member == 0:
        return own, own_value
    for block in range(0, span(own), WIDTH):
        old, new = load(value, 0, block), load(own_value, 0, block)
        share = where_less(new, old, 1.0, 0.0) if agent.takes_lowest else full(1 / (member + 1))
        for j in range(len(own)):
            row = (1 - share) * load(so_far, j, block) + share * load(own, j, block)
            store(so_far, j, block, row)
        store(value, 0, block, (1 - share) * old + share * new)
    return so_far, value
