"""Figures, tables, page views, exports and notebook results."""
