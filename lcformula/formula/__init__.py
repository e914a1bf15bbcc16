"""Formulas of dependence and of prevalence.

``syntax`` parses the text to a tree, ``expansion`` has patsy expand its terms, and ``description``
and ``covariates`` say what the two kinds of formula mean. Nothing in a formula is evaluated.
"""
