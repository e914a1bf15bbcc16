"""Standard errors, intervals, and checks on what a fit can be trusted for."""
