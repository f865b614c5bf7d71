# What training and evaluation share. Override any key on the command line: `trainer.lr=3e-4`.
seed: 0
device: auto  # or cpu, cuda, cuda:1

whitening:
  enabled: true
  shrinkage: 9.0  # added to each eigenvalue, in mean eigenvalues; higher whitens less
  fade_from: 32   # a store this small is left as it is
  fade_to: 256    # a store this large is whitened in full

hydra:
  callbacks:
    table:
      _target_: jepa_memory.experiments.sweeps.SweepTable
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
  job:
    name: jepa-memory
    chdir: false
