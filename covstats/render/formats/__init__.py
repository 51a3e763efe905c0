"""A module for each file format: `write(document)` gives the file, `fragment(document)` a part."""
