"""What is asked of a regression: effects, tests and checks, from the core alone."""
