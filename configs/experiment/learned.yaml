# @package _global_
# The shipped recipe with a target encoder that learns, and less work on what follows it.
defaults:
  - shipped
  - override /target: learned

trainer:
  epochs: 3
ranker:
  members: 1
  fact_keys: false
  chat_stores: 0
