"""The commit and the uncommitted changes of a git repository, without the secrets in them."""

import os
import re
from pathlib import Path
from typing import Any

from fastwam.runs.secrets import HIDDEN, is_credential, redact

# Only code and configs are recorded. Other files, such as .env, are where credentials are kept.
_SOURCES = ("*.py", "*.yaml", "*.yml", "*.xml", "*.urdf")
_NEW = ("*.py", "*.xml", "*.urdf")  # a new YAML file may be another run's output
_PRIVATE = (":(exclude,icase)*secret*", ":(exclude,icase)*credential*")
_DIFF = ("git", "diff", "--no-color", "--no-ext-diff", "--no-textconv")
_MAX_NEW_FILES = 100
_MAX_DIFF_LENGTH = 200_000
_ASSIGNMENT = re.compile(r"""([\w-]{1,64})["'\]]{0,2} *[:=,]""")
_RANDOM_TEXT = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16,}|[A-Za-z0-9]{32,}")


def repository_root(path: Path) -> Path | None:
    """Return the repository around `path`. One that spans the home folder is not a project."""
    path = path.resolve()
    root = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)
    return None if root == Path.home().resolve() else root


def repository_state(root: Path) -> dict[str, Any] | None:
    """Return None if git is missing, if there is no commit, or if git distrusts the owner."""
    try:
        import git
    except ImportError:  # GitPython raises this where there is no git program
        return None
    try:
        with git.Repo(root) as repo:
            commit = repo.head.commit.hexsha
            parts = [repo.git.execute([*_DIFF, "HEAD", "--", *_SOURCES, *_PRIVATE])]
            listed = repo.git.ls_files("-z", "-o", "--exclude-standard", "--", *_NEW, *_PRIVATE)
            new = listed.split("\0")[:-1]
            for name in new[:_MAX_NEW_FILES]:
                command = [*_DIFF, "--no-index", "--", os.devnull, name]
                parts.append(repo.git.execute(command, with_exceptions=False))
            dirty = bool(new) or repo.is_dirty()
    except (git.GitError, ValueError):
        return None
    text = "".join(f"{part!s}\n" for part in parts if part)
    truncated = len(text) > _MAX_DIFF_LENGTH or len(new) > _MAX_NEW_FILES
    lines = _without_secrets(text[:_MAX_DIFF_LENGTH].rpartition("\n")[0])
    return {"commit": commit, "dirty": dirty, "diff": lines, "diff_truncated": truncated}


def _without_secrets(diff: str) -> list[str]:
    def cut_at_credential(line: str) -> str:
        found = next((x for x in _ASSIGNMENT.finditer(line) if is_credential(x[1])), None)
        return line if found is None else f"{line[: found.end()]} {HIDDEN}"

    for name, value in os.environ.items():
        if is_credential(name) and len(value) > 3:
            diff = diff.replace(value, HIDDEN)
    diff = _RANDOM_TEXT.sub(lambda x: x[0] if x[0].isdigit() else HIDDEN, redact(diff))
    return [cut_at_credential(line) for line in diff.splitlines()]
