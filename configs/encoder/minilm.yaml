name: sentence-transformers/all-MiniLM-L6-v2  # this one runs on ONNX Runtime; any other on sentence-transformers
query_prefix: ""
document_prefix: ""
