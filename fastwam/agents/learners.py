"""Chooses how an agent's updates run. A faster way is taken only where it computes the same."""

import hashlib
from functools import cache
from inspect import isfunction
from pathlib import Path

import torch

from fastwam.agents.cuda_graph import GraphLearner
from fastwam.agents.update import Learner, SACUpdate
from fastwam.nn.adamw import FusedAdamW
from fastwam.nn.ensemble import EnsembleMLP
from fastwam.policies.sac import FastSACPolicy
from fastwam.policies.value_heads import CategoricalHead, ScalarHead

# The digest of `_SOURCES` as they were when the kernel was last shown to equal the PyTorch update.
# After you change both alike, tests/agents/test_compiled.py gives the new one.
VERIFIED_DIGEST = "bae5a267652a20b3"
_SOURCES = (
    *("agents/update.py", "policies/sac.py", "policies/value_heads.py"),
    *("nn/adamw.py", "nn/ensemble.py", "agents/compiled/*.py"),
)
_METHODS = {
    kind: {
        name: x for name, x in vars(kind).items() if isfunction(x) and name != "wait_for_updates"
    }
    for kind in (SACUpdate, FastSACPolicy, ScalarHead, CategoricalHead, EnsembleMLP, FusedAdamW)
}


def choose_learner(agent: SACUpdate, compiled: bool) -> tuple[type[Learner], str]:
    """Return the class that is to make `agent`'s updates, and a sentence that says so."""
    device = agent.log_ent_coef.device.type
    if reason := _why_plain(agent, device) if compiled else "algo.compiled=false":
        return Learner, f"The update runs in PyTorch, because {reason}."
    if device == "cuda":
        return GraphLearner, "The update runs as a CUDA graph."
    from fastwam.agents.compiled.learner import CompiledLearner

    return CompiledLearner, "The update runs in the compiled kernel."


@cache
def source_digest() -> str:
    root = Path(__file__).parents[1]
    texts = (path.read_text("utf-8") for name in _SOURCES for path in sorted(root.glob(name)))
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:16]


def _why_plain(agent: SACUpdate, device: str) -> str | None:
    import numba

    if agent.policy.has_encoder:
        return "it trains an encoder of frames"
    if replaced := _replaced_part(agent):
        return f"{replaced} is not the stock one"
    if source_digest() != VERIFIED_DIGEST:
        return "update.py, the networks or the compiled kernel have been edited"
    if device == "cuda":
        return None
    if device != "cpu" or agent.policy.actor.hidden_dtype is not torch.float32:
        return "the compiled kernel is for float32 on a CPU"
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None  # type: ignore[attr-defined]


def _replaced_part(agent: SACUpdate) -> str | None:
    """Name a class or a method that the update uses, and that a subclass or a patch has changed."""
    policy = agent.policy
    parts = [policy, policy.head, policy.actor, policy.actor_average, policy.critic]
    parts += [policy.critic_target, agent.actor_optimizer, agent.critic_optimizer]
    for part in (agent, *parts, agent.temperature_optimizer):
        kind = SACUpdate if part is agent else type(part)
        if kind not in _METHODS:
            return f"the class {kind.__name__}"
        for name, method in _METHODS[kind].items():
            if getattr(getattr(part, name), "__func__", None) is not method:
                return f"{type(part).__name__}.{name}"
    return None
