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
  # Further passes, each over a folder of its own and a share of the earlier data, so that it is not forgotten.
  # With rivals, each change is also put against another of the person's facts, and each taste against its like.
  then:
    - {folder: hard, epochs: 3, lr: 1.0e-4, replay: 0.25, replay_pairs: 0.25, rivals: false}
    - {folder: changes, epochs: 1, lr: 7.0e-5, replay: 0.3, replay_pairs: 0.65, rivals: true}
split: test    # or validation, to choose settings on
