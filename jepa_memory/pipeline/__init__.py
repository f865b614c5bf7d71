"""What `Memory` does: observe, search, summarise, erase and learn, over a store and its cache."""
