name: intfloat/e5-small-v2
query_prefix: "query: "
document_prefix: "passage: "
