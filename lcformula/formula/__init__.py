"""Formulas: our syntax is split off and checked, then patsy expands the terms."""
