"""The mathematics of each family, one per file. `base.Family` says what a file provides."""
