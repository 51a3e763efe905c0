"""Explaining a model: importance, SHAP values, its equation and its nomogram."""
