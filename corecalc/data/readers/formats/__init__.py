"""One reader per file format. Each passes text, tables or named arrays to the layout detection."""
