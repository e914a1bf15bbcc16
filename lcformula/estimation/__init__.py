"""The one likelihood behind every model, and the search for its optima."""
