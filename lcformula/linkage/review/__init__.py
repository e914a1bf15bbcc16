"""Where people meet a linkage: reviews, rulings, registers, explanations and evaluation."""
