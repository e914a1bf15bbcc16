"""Blocking: keys and rules, the pairs that they make, and the choice of rules."""
