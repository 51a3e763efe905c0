"""The LASSO and the elastic net."""
