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

checkpoint: null  # start from this one: a folder, default, or a Hugging Face id
out: checkpoints/${now:%Y-%m-%d_%H-%M-%S}  # a sweep puts a numbered folder for each job inside it
select: predictor  # the retriever whose validation nDCG@10 ranks a sweep
