"""A file for each command: settings in, a few calls, a summary out."""
