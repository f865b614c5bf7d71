defaults: [personas, _self_]
name: beir
path: null  # a folder with corpus.jsonl, queries.jsonl and qrels/
