"""What each release promises: its names, arguments and config keys all still work.

A release's list is frozen. `python -m tests.test_public` writes that of a new version.
"""

import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from fastwam import __version__
from fastwam.cli import COMMANDS
from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = sorted({line for file in FIXTURES.glob("public_*.txt") for line in file.open()})


def signature(name, function):
    """Without annotations, whose spelling changes with the libraries."""
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return f"{name}{found.replace(parameters=parameters, return_annotation=found.empty)}"


def names():
    packages = (CONF.parent / "fastwam").glob("*/__init__.py")
    modules = ["cli", "errors", *sorted(file.parent.name for file in packages)]
    for package in ["fastwam", *(f"fastwam.{name}" for name in modules)]:
        module = import_module(package)
        for name in getattr(module, "__all__", ()):
            value, path = getattr(module, name), f"{package}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            yield signature(path, value) if callable(value) and not is_error else path
            for method in vars(value) if inspect.isclass(value) else ():
                if not method.startswith("_") and inspect.isroutine(getattr(value, method)):
                    yield signature(f"{path}.{method}", getattr(value, method))


def leaves(node, prefix=""):
    for key, value in node.items():
        is_section = isinstance(value, dict) and value
        yield from leaves(value, f"{prefix}{key}.") if is_section else [f"{prefix}{key}"]


def keys():
    for file in sorted(CONF.rglob("*.yaml")):
        found = list(leaves(read_yaml(file)))
        own = [key for key in found if key != "defaults" and not key.startswith("hydra.")]
        yield f"{file.relative_to(CONF).as_posix()}: {' '.join(own)}".strip()


def accepts_every_call(function, released):
    """Say whether `function` takes each call that the signature `released`, as text, took."""
    old = inspect.signature(eval(f"lambda {re.sub('<[a-z]+>', 'None', released)}: 0")).parameters
    new = inspect.signature(function).parameters
    for place, was in enumerate(old.values()):
        now = new.get(was.name)
        if now is None or (was.default is not was.empty and now.default is now.empty):
            return False
        is_positional = was.kind is not was.KEYWORD_ONLY and was.kind is not was.VAR_KEYWORD
        if is_positional and (now.kind is not was.kind or list(new).index(was.name) != place):
            return False
    added = [p for p in new.values() if p.name not in old and "VAR" not in p.kind.name]
    return all(p.default is not p.empty for p in added)


def test_every_released_command_and_config_key_is_still_there():
    today = dict(line.partition(":")[::2] for line in [f"commands: {' '.join(COMMANDS)}", *keys()])
    lists = [line.partition(":") for line in RELEASED if not line.startswith("fastwam.")]
    assert len(lists) > 50
    for name, _, released in lists:
        assert set(released.split()) <= set(today[name].split()), name


def test_every_released_name_takes_the_calls_that_it_took():
    lines = [line.strip() for line in RELEASED if line.startswith("fastwam.")]
    assert len(lines) > 100
    for line in lines:
        path, has_arguments, released = line.partition("(")
        _, *parts = path.split(".")
        if parts[1:]:
            import_module(f"fastwam.{parts[0]}")
        value = reduce(getattr, parts, import_module("fastwam"))
        assert not has_arguments or accepts_every_call(value, released[:-1]), line


@pytest.mark.parametrize(
    ("function", "accepted"),
    [
        (lambda a, b=2, d=0, *, c=3: 0, True),
        (lambda a, b=1: 0, False),
        (lambda b, a=0, *, c=3: 0, False),
        (lambda a, b, *, c=3: 0, False),
        (lambda a, *, b=1, c=3: 0, False),
        (lambda a, b=1, *, c=3, d: 0, False),
    ],
)
def test_the_comparison_notices_each_kind_of_break(function, accepted):
    assert accepts_every_call(function, "a, b=1, *, c=2") == accepted


if __name__ == "__main__":
    with (FIXTURES / f"public_{__version__}.txt").open("x") as frozen:
        print(f"commands: {' '.join(COMMANDS)}", *names(), *keys(), sep="\n", file=frozen)
