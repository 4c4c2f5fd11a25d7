"""Lets Hydra read a user's config files as people type them, and as Windows saves them."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from fastwam.config.secrets import move_to_environment
from fastwam.errors import InputError
from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF
from fastwam.runs.secrets import redact


class FileConfigSource(file_config_source.FileConfigSource):
    """Finds a `# @package` line behind a byte-order mark, a comment or `---`, and reads UTF-16.

    Hydra's registry keeps this class in place of its own because they have the same name.
    """

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        settings, package = _parse(path, path.read_bytes())
        if package is None and config_path.startswith("experiment/"):
            if not settings:
                raise InputError(f"The experiment file {path} is empty.")
            package = "_global_"
        config = OmegaConf.create(move_to_environment(settings, (path.parent.name, path.stem)))
        header = {"package": package}
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)


@cache
def _parse(path: Path, content: bytes) -> tuple[Any, str | None]:
    """Return a file's settings and its package. A command composes its config several times."""
    try:
        text = content.decode(json.detect_encoding(content))
        tree = yaml.compose(text, yaml.SafeLoader)
        if isinstance(tree, yaml.ScalarNode) and tree.value:
            raise InputError(f"{path} must hold settings, one on each line as `key: value`.")
        settings: Any = OmegaConf.to_container(OmegaConf.create(text))
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        reason = redact(" ".join(str(error).split()))
        raise InputError(f"{path} cannot be read as YAML in UTF-8: {reason}") from error
    _drop_empty_sections(tree, settings)
    return settings, _package(text)


def _package(text: str) -> str | None:
    """Return what a `# @package` line above the first key names."""
    for line in map(str.strip, text.splitlines()):
        if found := re.match(r"#\s*@package\s+(\S+)", line):
            return found[1]
        if line and not line.startswith(("#", "---")):
            break
    return None


def _drop_empty_sections(tree: yaml.Node | None, settings: Any) -> None:
    """Let a bare `limits:`, whose lines were all removed, change nothing. YAML reads it as null."""
    for key, value in tree.value if isinstance(tree, yaml.MappingNode) else ():
        if isinstance(value, yaml.MappingNode) and isinstance(settings.get(key.value), dict):
            _drop_empty_sections(value, settings[key.value])
        elif value.value == "" and value.tag.endswith(":null") and key.value in _section_names():
            settings.pop(key.value, None)


@cache
def _section_names() -> set[str]:
    """Return the names of the shipped groups, and of the sections in the shipped files."""

    def sections(node: Any) -> Iterator[str]:
        for key, value in node.items() if isinstance(node, dict) else ():
            if isinstance(value, dict):
                yield from (key, *sections(value))

    files = list(CONF.rglob("*.yaml"))
    names = {name for file in files for name in sections(read_yaml(file))}
    groups = {file.parent.name for file in files} | {f.stem for f in CONF.glob("wrapper/*.yaml")}
    return names | groups | {"defaults"}


def register() -> None:
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
