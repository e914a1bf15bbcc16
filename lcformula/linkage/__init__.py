"""Records in, links out. Pattern counts go to the statistics, and pattern scores come back."""
