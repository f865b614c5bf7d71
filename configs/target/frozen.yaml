lr: 0
