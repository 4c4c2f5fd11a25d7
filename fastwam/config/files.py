"""Lets Hydra read a user's config files as people type them, and as Windows saves them."""

import json
import re
from pathlib import Path

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from fastwam.errors import InputError


class FileConfigSource(file_config_source.FileConfigSource):
    """Finds a `# @package` line behind a byte-order mark, a comment or `---`, and reads UTF-16.

    Hydra's registry keeps this class in place of its own because they have the same name.
    """

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        content = path.read_bytes()
        try:
            text = content.decode(json.detect_encoding(content))
            config = OmegaConf.create(text)
        except (UnicodeDecodeError, yaml.YAMLError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{path} cannot be read as YAML in UTF-8: {reason}") from error
        header = {"package": _package(text)}
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)


def _package(text: str) -> str | None:
    """Return what a `# @package` line above the first key names."""
    for line in map(str.strip, text.splitlines()):
        if found := re.match(r"#\s*@package\s+(\S+)", line):
            return found[1]
        if line and not line.startswith(("#", "---")):
            break
    return None


def register() -> None:
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
