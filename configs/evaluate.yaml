defaults:
  - common
  - data: personas
  - encoder: minilm
  - model: tokens
  - loss: infonce
  - trainer: default
  - ranker: mlp
  - target: frozen
  - logger: none
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

checkpoint: default  # a folder that training wrote, a Hugging Face id, or a shipped one: default, multilingual
baseline: null       # another checkpoint, to compare it with query by query
folds: null          # train and test this many folds, in place of loading a checkpoint
seeds: 1             # with folds: average over this many seeds, counting up from `seed`
fact_keys: false     # extract facts from messages, as a chat does, and use them as keys
out: outputs/${now:%Y-%m-%d_%H-%M-%S}  # plots and TREC files
report: null         # the JSON report; by default report.json in `out`
