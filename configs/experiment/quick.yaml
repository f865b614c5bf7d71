# @package _global_
# What `make run` trains and tests on: implicit needs, and questions about long chats.
defaults:
  - override /data: mix

data:
  split: test
  weights:
    chats: 1
trainer:
  epochs: 5
ranker:
  members: 1
  epochs: 5
