"""The wiring: an open store, each user's cached state, the checkpoints in use, and background work."""
