# @package _global_
# The recipe of checkpoints/multilingual: a shorter form of the shipped one, with another encoder.
defaults:
  - shipped
  - override /encoder: multilingual

trainer:
  epochs: 4
ranker:
  members: 1
  fact_keys: false
