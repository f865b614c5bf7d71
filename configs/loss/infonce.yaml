name: infonce
temperature: 0.07
identity_pull: 0.5  # the weight of 1 - cos(prediction, query)
other_users: 0.0    # the weight of other users' memories as negatives, beside the user's own at 1
