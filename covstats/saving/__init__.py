"""Model files: a model without its patients, as JSON that is read without running any of it."""
