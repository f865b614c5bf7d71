defaults: [personas, _self_]
name: locomo
split: unseen
