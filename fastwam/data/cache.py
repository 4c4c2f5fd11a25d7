"""A cache of statistics, keyed by what decides the numbers and by fastwam's commit."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastwam.data.stats import Stats
from fastwam.data.stats_file import load_stats, save_stats
from fastwam.errors import InputError
from fastwam.runs.provenance import code_version

log = logging.getLogger(__name__)


def cached_stats(
    folder: Path, inputs: Mapping[str, Any], compute: Callable[[], Stats], strict: bool = False
) -> Stats:
    """Return the statistics for `inputs`, from the cache or else from `compute`.

    Jobs that race for an entry each compute it and replace it atomically, so none needs a lock.

    Args:
        folder: The cache.
        inputs: All that decides the numbers, as plain JSON values.
        compute: Called on a miss.
        strict: Recompute, rather than use an entry that another commit wrote.
    """
    signature = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    own = folder / f"dataset_stats_{signature}_{code_version()}.json"
    entry = own if own.exists() else None
    if entry is None and not strict:
        others = folder.glob(f"dataset_stats_{signature}_*.json")
        entry = max(others, key=lambda path: path.stat().st_mtime_ns, default=None)

    if entry is not None:
        try:
            stats = load_stats(entry)
        except InputError as error:
            log.warning("Recomputing a damaged entry of the statistics cache. %s", error)
        else:
            log.info("Statistics cache hit: %s", entry)
            if entry != own:
                log.warning(
                    "Another version of fastwam computed those statistics. "
                    "normalizer.strict_cache=true recomputes them."
                )
            return stats

    stats = compute()
    try:
        save_stats(stats, own)
    except OSError as error:  # compute nodes often have a read-only home
        log.warning("The statistics could not be cached: %s", error)
    else:
        log.info("Statistics computed and cached: %s", own)
    return stats
