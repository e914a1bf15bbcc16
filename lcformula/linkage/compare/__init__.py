"""Comparators, and the kernel that turns pairs of records into patterns."""
