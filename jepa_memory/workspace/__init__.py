"""The wiring: an open store, each user's cached version, the checkpoints in use, and background work."""
