enabled: true
hidden: 16
members: 1        # train this many, from different seeds, and average them
epochs: 10
lr: 0.003
weight_decay: 0.1
folds: 3          # the ranker learns from predictors that each left out one of these folds
fact_keys: false  # also learn from messages with their extracted facts as keys
floor_cost: 0.01  # the validation recall@10 that the floor may give up
without: []       # groups of signals to leave out, such as [keywords, dates]
