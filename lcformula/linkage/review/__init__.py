"""Links against what people know: review samples, and the truth."""
