"""Text handling: words, sentences, dates, secrets, redaction and token counts."""
