"""Every module here is imported, and registers its rows with `bench.harness.row`."""
