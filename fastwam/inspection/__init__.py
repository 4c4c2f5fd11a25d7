"""Looks at demonstrations for what a person should see before training on them."""
