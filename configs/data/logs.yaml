defaults: [personas, _self_]
name: logs
split: unseen
path: null  # the store whose logged pairs are read: a file or a postgresql:// URL
