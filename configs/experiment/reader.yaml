# @package _global_
# Trains the reader and the judge, which are one network, or measures them. The recipe of checkpoints/reader.
job: reader
reader:
  base: sentence-transformers/all-MiniLM-L6-v2
  data: null   # a folder laid out as data/reader is; by default that one
  laps: true   # add the labelled turns of LAPS, which is downloaded
  share: 1.0   # of the data, for a learning curve
  epochs: 4
  batch_size: 32
  lr: 1.5e-4
  # A last pass is over rare/, with a share of the other data so that it is not forgotten.
  final_lr: 3.0e-5
  rehearsal: 0.15
split: test    # or validation, to choose settings on
