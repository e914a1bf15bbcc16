"""Settling the columns and comparisons, from what the user asks for and a sample of the files."""
