name: personas
split: test  # what a checkpoint is evaluated on: unseen (by it), all, train, validation or test
distractors: null  # a CSV or JSON Lines file of unlabelled memories: memory[, user]
