"""Functions that turn results into Plotly figures and tables."""
