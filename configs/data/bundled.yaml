# Everything that ships with the project.
defaults: [mix, _self_]
split: test
weights:
  personas: 1
  assistant: 4
  chats: 1
  smalltalk: 1
  locomo: 0
