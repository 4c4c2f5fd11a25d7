"""Data sets on the Hugging Face Hub, named `hf://datasets/OWNER/NAME[@REVISION][/PATH]`."""

import logging
import re
from pathlib import Path

from fastwam.errors import InputError, require_extra
from fastwam.runs.log import AT_ONCE

log = logging.getLogger(__name__)

_NAME = re.compile(r"hf:/+datasets/([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+))?")  # a Path keeps one /


def is_on_hub(path: Path) -> bool:
    return path.as_posix().startswith("hf:")


def fetch(path: Path) -> Path:
    """Return the data's place in `huggingface_hub`'s cache, after downloading what that lacks."""
    typed = re.sub("^hf:/", "hf://", path.as_posix())
    if (named := _NAME.fullmatch(typed)) is None or ".." in path.parts:
        raise InputError(f"{typed} must be spelt hf://datasets/OWNER/NAME[@REVISION][/PATH].")
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import snapshot_download

    name, revision, inner = named.groups()
    log.info("Fetching %s.", typed, extra=AT_ONCE)
    wanted = None if inner is None else [inner, f"{inner}/*"]
    try:
        folder = snapshot_download(
            name, repo_type="dataset", revision=revision, allow_patterns=wanted
        )
    except Exception as error:  # the errors of the library and of its client share no base class
        reason = " ".join(str(error).split())
        raise InputError(f"{typed} cannot be downloaded: {reason}") from error
    log.info("%s is at commit %s.", typed, Path(folder).name)
    return Path(folder, inner or "")
