epochs: 12
patience: 3  # epochs without a better validation nDCG before it stops
batch_size: 64
lr: 2e-4
weight_decay: 0.01
average: 0.995  # the decay of the moving average of the weights, which is what is kept; 0 keeps the last ones
crowd: 0  # pad each store of facts with up to this many of other users', so that small stores stand in for large ones
threads: 1  # the model is too small to gain from more, and a sweep's jobs share the cores
