"""Finds out which episodes a stored policy was trained on, so that no score counts them."""

from collections.abc import Sequence

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.config.settings import parse
from fastwam.config.upgrade import upgraded
from fastwam.data.episodes import Episode
from fastwam.data.split import EPISODES_FILE, History, episodes_record, hold_out
from fastwam.errors import InputError
from fastwam.policies.layout import Layout
from fastwam.policies.stored import stored_stats
from fastwam.runs.checkpoint import Checkpoint
from fastwam.training.data import load_data


def earlier_history(checkpoint: Checkpoint, is_own: bool) -> History:
    """Return what a run's own last checkpoint has seen, or else its parent."""
    if EPISODES_FILE in checkpoint:
        return History.of(checkpoint.read(EPISODES_FILE))
    # Formats 1 and 2 keep no record, but their split follows from their data.
    if is_own or not all(path.exists() for path in _data_settings(checkpoint).paths):
        return History()
    return History.of(episodes_record(*_split(checkpoint, History()), [], History()))


def require_held_out(held: Sequence[Episode], history: History) -> None:
    if not held and history.trained:
        raise InputError(
            "The policy in init= was trained on all of these episodes, so none can measure its "
            "held-out error. Add episodes that it has not seen, or set eval.every=0."
        )
    if all(episode.length < 2 for episode in held):
        raise InputError("The data is too short to hold any out: no episode has two steps.")


def held_out_episodes(checkpoint: Checkpoint) -> list[Episode]:
    """Return the episodes that the checkpoint's run held out, or refuse data that lacks any."""
    if EPISODES_FILE in checkpoint:
        history = History.of(checkpoint.read(EPISODES_FILE))
        if not history.held_out:
            raise InputError(f"{checkpoint.path} was trained with no episode held out.")
        held = [e for e in _split(checkpoint, history)[1] if e.fingerprint in history.held_out]
        is_same = {episode.fingerprint for episode in held} == history.held_out
    else:
        train, held = _split(checkpoint, History())
        is_same = _agrees_with_checkpoint(train, checkpoint)
    if not is_same:
        raise InputError(
            f"data.path={_data_settings(checkpoint).path} has changed since {checkpoint.path} was "
            "trained, and its held-out episodes can no longer be found. Restore the data."
        )
    require_held_out(held, History())
    return held


def _data_settings(checkpoint: Checkpoint) -> DataSettings:
    return parse(DataSettings, upgraded(checkpoint.read("config.yaml"))["data"])


def _split(checkpoint: Checkpoint, history: History) -> tuple[list[Episode], list[Episode]]:
    has_env = checkpoint.read("config.yaml")["env"] is not None
    episodes = load_data(_data_settings(checkpoint), with_validation=not has_env)
    if has_env:
        return [episode for episode in episodes if not episode.is_validation], []
    by_task = bool(Layout(**checkpoint.read("layout.json")).tasks)
    return hold_out(episodes, by_task=by_task, before=history)


def _agrees_with_checkpoint(train: Sequence[Episode], checkpoint: Checkpoint) -> bool:
    """Compare the episodes to train on with what formats 1 and 2 keep of theirs."""
    config, stats = checkpoint.read("config.yaml"), stored_stats(checkpoint)
    borrowed = config.get("init") or config["normalizer"]["stats"] or config["tokenizer"]["path"]
    states = {key: np.vstack([e.state[key] for e in train]) for key in train[0].state}
    if stats is None or borrowed:
        ranges = Layout(**checkpoint.read("layout.json")).ranges.items()
        return all(
            ((low <= states[key]) & (states[key] <= high)).all() for key, (low, high) in ranges
        )
    means = {key: entries["global_mean"] for key, entries in stats["state"].items()}
    return stats["num_transition"] == sum(episode.length for episode in train) and all(
        np.allclose(x.mean(0, dtype=float), means[key], atol=1e-6) for key, x in states.items()
    )
