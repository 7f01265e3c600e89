"""Parsing of text into numeric tables: cells, delimiters, titles and headers."""
