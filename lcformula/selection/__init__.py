"""Choosing between models: side by side, by tests, and by search."""
