"""How well a fit accounts for its table, and for reviewed pairs."""
