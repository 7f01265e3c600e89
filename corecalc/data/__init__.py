"""Selection, cleaning, folding and binning of samples, and their covariance."""
