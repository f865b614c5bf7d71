"""Learning from use: feedback, labelling, training a candidate, and promoting it."""
