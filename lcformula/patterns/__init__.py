"""Tables of agreement patterns: fields and their levels, counts, labels and blocking."""
