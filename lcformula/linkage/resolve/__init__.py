"""From scored pairs to people."""
