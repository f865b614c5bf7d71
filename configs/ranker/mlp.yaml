enabled: true
hidden: 16
members: 3        # train this many, from different seeds, and average them
epochs: 10
lr: 0.003
weight_decay: 0.1
folds: 2          # the ranker learns from predictors that each left out one of these folds
fact_keys: false  # also learn from messages with their extracted facts as keys
chat_stores: 0    # also learn from this share of the stores of facts as chats, each fact told in a message
floor_cost: 0.01  # the validation recall@10 that the relevance threshold may give up
lean: 100         # how closely `full` follows the predictor in a small store of facts; 0 leaves the ranker's order
without: []       # groups of signals to leave out, such as [keywords, dates]
