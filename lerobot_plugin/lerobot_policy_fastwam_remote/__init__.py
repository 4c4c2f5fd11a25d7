"""The LeRobot policy type `fastwam_remote`. LeRobot finds its modules by their names."""

from .configuration_fastwam_remote import FastwamRemoteConfig

__all__ = ["FastwamRemoteConfig"]
