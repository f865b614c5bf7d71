# @package _global_
# Writes the tables of the results page.
job: results
studies: null  # or some of them, such as [retrievers, gains]
learned: checkpoints/learned  # what `train experiment=learned` wrote
