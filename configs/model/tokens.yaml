# The MLP for the memory's vector, another for its tokens, and a gate that learns which to trust.
defaults: [mlp, _self_]
name: tokens
token_hidden: 128
