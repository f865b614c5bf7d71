"""Ranking in NumPy: the one path that evaluation and serving share."""
