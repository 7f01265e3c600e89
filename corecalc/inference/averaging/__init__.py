"""Model averaging: the scan over windows and models, their weights, and the average."""
