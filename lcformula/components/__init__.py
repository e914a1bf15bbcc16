"""Distributions over the cells of a small group of fields. Arrays in, arrays out.

Each takes parameters of shape (batch, parameters) and returns :class:`~.cells.Cells`.
"""
