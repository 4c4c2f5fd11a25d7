"""From a client's message to the policy's answer."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastwam.control.connections import EPISODE_START
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError
from fastwam.policies.description import OBSERVATION, describe_policy
from fastwam.policies.policy import Policy
from fastwam.serving.messages import pack, unpack

_PROMPT = "prompt"


class Service:
    """Answers for one policy.

    Attributes:
        greeting: The first message to each client, which is the spec.
        answered: How many messages have had an answer.
    """

    def __init__(self, policy: Policy, deterministic: bool = True) -> None:
        if policy.is_recurrent:
            raise InputError("A recurrent policy has a state, which openpi's protocol cannot keep.")
        self.policy, self._deterministic = policy, deterministic
        self.greeting, self.answered = pack(describe_policy(policy.spec)), 0

    def session(self) -> Callable[[str | bytes], bytes]:
        """Return what answers one client's messages.

        It remembers the last action that the client was to take, from which the speed limit counts
        for a joint whose position the policy does not observe, until an episode starts.
        """
        previous = None

        def answer(message: str | bytes) -> bytes:
            nonlocal previous
            given, spec, watch = unpack(message), self.policy.spec, self.policy.watch
            policy = self._for_prompt(given.pop(_PROMPT, None))
            if np.any(given.pop(EPISODE_START, False)):
                previous = None
            if OBSERVATION in given and OBSERVATION not in spec.inputs:
                flat = given.pop(OBSERVATION)
                given |= flat if isinstance(flat, dict) else {FLAT_KEY: flat}
            began, clipped = time.perf_counter(), watch.clipped
            actions = policy.chunk(given, self._deterministic, previous)
            timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
            previous = actions[spec.execute - 1]
            self.answered += 1
            return pack(
                {"actions": actions, "clipped": watch.clipped - clipped, "server_timing": timing}
            )

        return answer

    def _for_prompt(self, prompt: Any) -> Policy:
        """openpi's clients send a prompt to any policy, so one without tasks takes no notice."""
        tasks = self.policy.spec.tasks
        if not tasks or (prompt is None and self.policy.task is not None):
            return self.policy
        prompt = prompt.item() if isinstance(prompt, np.ndarray) and prompt.size == 1 else prompt
        if not isinstance(prompt, str):
            raise InputError(f"{_PROMPT} must be text that names a task, such as {tasks[0]!r}.")
        return self.policy.for_task(prompt)
