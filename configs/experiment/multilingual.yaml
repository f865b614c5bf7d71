# @package _global_
# The recipe of checkpoints/multilingual: that of `make run`, with another encoder.
defaults:
  - quick
  - override /encoder: multilingual
