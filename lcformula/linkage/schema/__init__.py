"""What is linked: the files, their columns, and the comparisons with their roles."""
