"""Lets Hydra read a user's config files as editors on Windows save them."""

import json
from pathlib import Path

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf

from fastwam.errors import InputError


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses a `# @package` line behind a byte-order mark, and cannot read UTF-16.

    Its registry keeps this class in that one's place because they have the same name.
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
        header = self._get_header_dict(text)
        return ConfigResult(self.provider, f"{self.scheme()}://{self.path}", config, header)


def register() -> None:
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
