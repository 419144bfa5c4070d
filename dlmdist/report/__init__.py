"""Models in words and as a page."""
