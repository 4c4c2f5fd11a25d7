"""Builds a run's parts from its settings, and runs them."""
