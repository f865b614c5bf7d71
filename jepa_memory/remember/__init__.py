"""The steps that write: observing messages, keeping facts true, summarising and erasing."""
