"""Page-specific controls."""
