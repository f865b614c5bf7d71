"""Thin ways in to the library."""
