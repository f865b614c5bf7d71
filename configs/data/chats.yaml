defaults: [personas, _self_]
name: chats
