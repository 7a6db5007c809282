"""The outlier search of Chen and Liu (1993), on the residuals of the one-step predictor."""
