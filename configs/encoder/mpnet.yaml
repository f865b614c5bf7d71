name: sentence-transformers/all-mpnet-base-v2
query_prefix: ""
document_prefix: ""
