defaults: [personas, _self_]
name: beir
split: unseen
path: null  # a folder with corpus.jsonl, queries.jsonl and qrels/
