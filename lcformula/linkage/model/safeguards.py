"""Small numbers that keep ratios and logarithms of counts finite, and change nothing else."""

# This is added to a count that may be 0 before anything is divided by it.
TINY_COUNT = 1e-9
# This many pairs are added to a component, so that an empty one keeps a finite log share.
LEAST_COMPONENT_SIZE = 1e-3
