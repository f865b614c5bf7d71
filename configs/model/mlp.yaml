name: mlp
context: true  # learn how much of the earlier turns to add to the query
hidden: 512
dropout: 0.2
