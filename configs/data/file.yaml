defaults: [personas, _self_]
name: file
split: unseen
path: null  # JSON Lines with a user a line, or CSV or JSON Lines of query, memory[, user]
