"""The commands of the CLI, as plain functions."""
