"""Monte Carlo studies of the fit, and of the filter, the predictor and the smoother."""
