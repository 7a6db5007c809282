"""Pictures. Results describe theirs with `curves`; the other modules need the extra `plot`."""
