# @package _global_
# Replays conversations through the real Memory, extraction included, and compares what reaches the prompt.
job: replay
max_tokens: 800
answers: 10  # with an LLM configured, it answers this many of each user's questions under every strategy
