"""Code that runs in a peer's own environment, where ewfast is not installed."""
