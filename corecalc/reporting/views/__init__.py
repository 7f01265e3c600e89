"""The layout and content frames of each page, shared by the dashboard and the report."""
