defaults: [personas, _self_]
name: smalltalk
