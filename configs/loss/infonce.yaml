name: infonce
temperature: 0.1
token_temperature: 0.025
identity_pull: 0.2  # the weight of 1 - cos(prediction, query)
token_pull: 0.5     # the same for each token
negative_weight: 4  # a memory that is labelled as no answer counts as this many others
