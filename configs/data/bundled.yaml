# Everything that ships with the project.
defaults: [mix, _self_]
split: test
weights:
  personas: 1
  assistant: 7
  chats: 1
  smalltalk: 2
  locomo: 0
