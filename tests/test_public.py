"""What a release promises. Lines of the fixture may be added or extended, but never lost.

After an addition, `python -m tests.test_public` rewrites it.
"""

import inspect
from importlib import import_module
from pathlib import Path

from fastwam.cli import COMMANDS
from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF

PINNED = Path(__file__).parent / "fixtures/public.txt"


def signature(name, function):
    """Without annotations, whose spelling changes with the libraries."""
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return f"{name}{found.replace(parameters=parameters, return_annotation=found.empty)}"


def names():
    packages = (CONF.parent / "fastwam").glob("*/__init__.py")
    for package in ["fastwam", *sorted(f"fastwam.{file.parent.name}" for file in packages)]:
        module = import_module(package)
        for name in getattr(module, "__all__", ()):
            value, path = getattr(module, name), f"{package}.{name}"
            yield signature(path, value) if callable(value) else path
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


def public():
    return [f"commands: {' '.join(COMMANDS)}", *names(), *keys()]


def test_the_public_names_signatures_and_config_keys_are_the_pinned_ones():
    assert public() == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(public()) + "\n")
