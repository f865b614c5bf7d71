name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
query_prefix: ""
document_prefix: ""
