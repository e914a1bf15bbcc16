"""Fellegi and Sunter's decision theory."""
