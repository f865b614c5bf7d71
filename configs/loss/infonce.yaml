name: infonce
temperature: 0.1
identity_pull: 0.2  # the weight of 1 - cos(prediction, query)
