"""Where this copy of fastwam keeps its configs, and where its user's cache is."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def cache_folder() -> Path:
    return Path(os.environ.get("FASTWAM_CACHE", "~/.cache/fastwam")).expanduser()
