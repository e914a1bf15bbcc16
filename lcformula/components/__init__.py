"""Distributions over the cells of a small group of fields, computed on arrays alone.

A cell is a row of level codes, in which a negative code stands for any level. ``LogLinear`` and
``Probit`` follow the protocol :class:`~.cells.Distribution`. Every array has a first axis for the
batch, so that many starts or replicates are evaluated at once.
"""
