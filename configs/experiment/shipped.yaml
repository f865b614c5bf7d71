# @package _global_
# The recipe of checkpoints/default. It uses only data that the project may ship.
defaults:
  - override /data: bundled

trainer:
  batch_size: 128
  crowd: 400
  epochs: 6
ranker:
  hedge: true
  epochs: 4
  fact_keys: true
