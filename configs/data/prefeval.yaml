defaults: [personas, _self_]
name: prefeval
split: unseen
