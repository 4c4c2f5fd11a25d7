"""One module per command, and the builders that turn a config into objects."""
