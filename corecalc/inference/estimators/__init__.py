"""Estimators that need no fit and no priors."""
