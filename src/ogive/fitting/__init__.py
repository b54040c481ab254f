"""The way from data to a Fit, and what is added to any method's estimates on it."""
