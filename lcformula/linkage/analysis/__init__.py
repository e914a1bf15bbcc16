"""Regression on linked files."""
