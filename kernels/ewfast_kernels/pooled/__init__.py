"""The model of `ewfast.pooled`: a level on three time scales, under effects and a wide law."""
