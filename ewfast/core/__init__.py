"""What every method shares: dispatch, parameters, and the two ways from data to a kernel."""
