"""Long-term memory for chat assistants that learns what to recall."""
