# @package _global_
# The recipe of checkpoints/default. It uses only data that the project may ship.
defaults:
  - override /data: bundled

trainer:
  batch_size: 128
  crowd: 400
  patience: 3
ranker:
  members: 3
  fact_keys: true
