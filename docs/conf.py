"""The site: `sphinx-build -W docs build/site`, with the `docs` extra."""

from importlib.metadata import version as installed

project = "covstats"
release = installed("covstats")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3  # so that links to headings are written as in plain Markdown
default_role = "code"  # and backticks mean in a docstring what they do there
highlight_language = "python"
smartquotes_action = "D"  # dashes only, so that a quoted option can be copied

add_module_names = False
autodoc_default_options = {"member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_param = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"  # it carries its own scripts and uses the reader's fonts
html_title = "covstats"
html_static_path, html_css_files = ["static"], ["manual.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = False
