"""The model of a linkage: its training, and the scores that it gives."""
