"""Assembly of samples: one per configuration, averaged over sources and ordered by Markov chain."""
