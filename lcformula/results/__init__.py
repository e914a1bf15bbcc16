"""The statsmodels results classes."""
