"""Simulation from stated values, and simulation studies."""
