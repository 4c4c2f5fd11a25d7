"""Keeps credentials out of what a command stores, prints or sends.

A config holds a placeholder such as `<env:TOKEN>` in place of an environment variable's value.
`reveal` fills it in only where an object is built, and `redact` takes the value out of messages.
"""

import hashlib
import os
import re
import sys
import traceback
from typing import Any

from fastwam.errors import InputError

PLACEHOLDER = re.compile(r"<env:(\w+)(?:#([0-9a-f]{4}))?>")
VARIABLE = re.compile(r"\$\{\s*oc\.env:\s*['\"]?(\w+)")  # as a user writes it
_CREDENTIAL = re.compile(
    r"(^|_)(password|passwd|passphrase|secret|credentials?|authorization|apikey"
    r"|(api|access|secret|private|auth|license)_key|token)$"
)
_NOT_CREDENTIAL = re.compile(r"(^|_)(bos|cls|end|eos|image|mask|max|min|pad|sep|start|unk)_token$")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)(?!<env:|\$\{)[^/\s@]+@")
_SHORTEST = 6  # a shorter value would also match ordinary words and numbers in a message
HIDDEN = "***"
SECRET_PREFIX = "FASTWAM_SECRET_"  # of the variables that take credentials which were spelled out

_placeholders: dict[str, str] = {}  # by the value that each stands for in this process


def is_credential(name: object) -> bool:
    """Say whether a setting or a variable is named like a password, a token or a key."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", str(name)).lower()
    return bool(_CREDENTIAL.search(words)) and not _NOT_CREDENTIAL.search(words)


def has_password(text: str) -> bool:
    """Say whether `text` has a URL with a password in it."""
    return _URL_PASSWORD.search(text) is not None


def placeholder(variable: str, may_change: bool) -> str:
    """Return what stands for an environment variable.

    Unless it `may_change`, as a credential does, it carries 16 bits of the value's hash. That tells
    two settings apart, and is too little to recover one from.
    """
    value = os.environ[variable]
    text = f"<env:{variable}>" if may_change else f"<env:{variable}#{_fingerprint(value)}>"
    _placeholders[value] = text
    return text


def reveal(node: Any) -> Any:
    """Return a config's node with its placeholders filled in from the environment."""
    if isinstance(node, dict):
        return {key: reveal(value) for key, value in node.items()}
    if isinstance(node, list):
        return [reveal(item) for item in node]
    return PLACEHOLDER.sub(_value, node) if isinstance(node, str) else node


def redact(text: str) -> str:
    """Return a message without the values that placeholders stand for, or a URL's password."""
    for value in sorted(_placeholders, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, _placeholders[value])
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)


def print_traceback(error: BaseException) -> None:
    """Gymnasium, for one, puts an env's arguments in its errors."""
    print(redact("".join(traceback.format_exception(error))), end="", file=sys.stderr)


def without_credentials(node: Any, name: object = "") -> Any:
    """Return a copy of a config to show or to send. One from release 0.1 may hold credentials."""
    if isinstance(node, dict):
        return {key: without_credentials(value, key) for key, value in node.items()}
    if isinstance(node, list):
        return [without_credentials(item, name) for item in node]
    if not isinstance(node, str) or PLACEHOLDER.search(node):
        return node
    return HIDDEN if is_credential(name) else _URL_PASSWORD.sub(rf"\1{HIDDEN}@", node)


def _value(found: re.Match[str]) -> str:
    variable, fingerprint = found.groups()
    if variable not in os.environ:
        advice = ", or repeat the setting that gave it" * variable.startswith(SECRET_PREFIX)
        raise InputError(
            f"The run does not store the value of {variable}. Set that variable{advice}."
        )
    if fingerprint not in (None, _fingerprint(value := os.environ[variable])):
        raise InputError(
            f"The environment variable {variable} had another value when the run began. Restore "
            f"it, or accept the new one by repeating the setting that has ${{oc.env:{variable}}}."
        )
    _placeholders[value] = found[0]
    return value


def _fingerprint(value: str) -> str:
    return hashlib.sha256(os.fsencode(value)).hexdigest()[:4]
