# @package _global_
# Writes the results page.
job: results
