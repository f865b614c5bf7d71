defaults: [mlp, _self_]
hidden: 0
