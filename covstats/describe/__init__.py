"""Descriptions of a cohort: each takes a formula and the data, and gives a result."""
