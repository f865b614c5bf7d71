# @package _global_
# The recipe of checkpoints/default. It uses only data that the project may ship.
defaults:
  - override /data: bundled

trainer:
  batch_size: 128
ranker:
  fact_keys: true
