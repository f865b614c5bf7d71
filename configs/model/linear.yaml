name: linear
context: true
dropout: 0.2
