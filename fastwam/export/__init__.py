"""A trained policy in other projects' formats."""
