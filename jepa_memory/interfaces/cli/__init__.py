"""The `jepa-memory` command."""
