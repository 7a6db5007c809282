"""Everything compiled: plain arrays in and out. This package never imports `ewfast`."""
