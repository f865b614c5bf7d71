"""Work on a whole store: checking, backing up, copying and reindexing."""
