defaults: [personas, _self_]
name: mix
split: unseen
path: null  # for the `file`, `beir` or `logs` part
weights:    # each set's share of the loss, whatever its size; 0 leaves it out
  personas: 1
  assistant: 0
  chats: 0
  smalltalk: 0
  locomo: 0
  prefeval: 0
  file: 0
  beir: 0
  logs: 0
