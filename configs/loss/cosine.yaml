# Plain regression onto the target: a baseline.
defaults: [infonce, _self_]
name: cosine
