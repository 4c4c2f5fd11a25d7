"""The run folder: its files, its log, its seeds and its checkpoints."""
