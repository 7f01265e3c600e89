"""The notebook interface of API results: correlated gvars, pyerrors Obs, figures and tables."""
