"""From what the user asks for and a sample of the files, to the columns and comparisons."""
