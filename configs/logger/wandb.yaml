name: wandb
project: jepa-memory
mode: null  # online, or offline to log without an account; by default what wandb is set to
