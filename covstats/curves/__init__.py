"""Survival and cumulative incidence by group, without a model."""
