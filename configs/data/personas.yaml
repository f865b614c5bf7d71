name: personas
split: test  # what a checkpoint is evaluated on: unseen (by it), all, train, validation or test
path: null  # for data=file or data=logs
distractors: null  # a CSV or JSON Lines file of unlabelled memories: memory[, user]
