# @package _global_
# The recipe of checkpoints/multilingual. The reader knows no other language, so it has no fact keys.
defaults:
  - shipped
  - override /encoder: multilingual

trainer:
  epochs: 5
ranker:
  folds: 2
  fact_keys: false
