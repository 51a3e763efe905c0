"""A module for each file format: `write(document)` gives the file, `fragment(document)` a part."""

import os


def under_quarto() -> bool:
    """Quarto sets this variable for the kernels that it starts."""
    return "QUARTO_FIG_FORMAT" in os.environ
