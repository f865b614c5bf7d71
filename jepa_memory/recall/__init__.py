"""The steps that read: searching, browsing, and gathering a prompt's context."""
