"""Several spectra on the same configurations, which are fitted separately and then correlated."""
