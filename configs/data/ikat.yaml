defaults: [personas, _self_]
name: ikat
split: unseen
