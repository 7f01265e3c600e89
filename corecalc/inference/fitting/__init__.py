"""One model on one set of points: its minimum, its Gaussian errors, its bootstrap and its posterior."""
