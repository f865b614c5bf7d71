# Fine-tune the encoder on both sides before the predictor. The checkpoint carries it.
lr: 5.0e-5
steps: 500  # of three users each
share: 1.0  # of the change that is kept; less stays nearer to the original
