defaults: [personas, _self_]
name: assistant
