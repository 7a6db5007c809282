"""Maximum quasi-likelihood: the objective with its derivatives, and one optimiser for it."""
