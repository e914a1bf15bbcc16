"""Summaries: tables rendered as text, HTML, LaTeX and CSV."""
