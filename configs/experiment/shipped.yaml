# @package _global_
# The recipe of checkpoints/default. It uses only data that the project may ship.
defaults:
  - override /data: bundled

trainer:
  batch_size: 128
  crowd: 400
  epochs: 6
ranker:
  floor_cost: 0.007  # most bundled queries are easy, so harder ones lose about twice this
  epochs: 4
  fact_keys: true
  chat_stores: 0.25
