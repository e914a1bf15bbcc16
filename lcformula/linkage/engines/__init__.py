"""Where the kernel runs: on this machine's threads, or on Spark."""
