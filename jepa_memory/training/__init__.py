"""The torch models and their training. Loaded on demand."""
