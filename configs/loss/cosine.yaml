# Plain regression onto the target: a baseline.
name: cosine
identity_pull: 0.2
token_pull: 0.5
