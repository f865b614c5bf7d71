# Train the predictor alone; hybrid and full keep the built-in weights.
defaults: [mlp, _self_]
enabled: false
