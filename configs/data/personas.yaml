name: personas
split: null  # what is evaluated on: unseen (by the checkpoint), all, train, validation or test; by default test for a bundled set
path: null  # for data=file or data=logs
distractors: null  # a CSV or JSON Lines file of unlabelled memories: memory[, user]
