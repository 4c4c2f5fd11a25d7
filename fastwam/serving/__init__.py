"""Serves a policy to robots over openpi's WebSocket protocol."""
