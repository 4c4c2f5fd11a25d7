"""The Hydra configs, installed as the package `fastwam.conf`."""
