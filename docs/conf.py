"""The manual as a site: `make docs`."""

import jaxord

project, release = "jaxord", jaxord.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "jaxord"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

smartquotes = False  # strings in the reference can be copied as they are
default_role = "code"  # so that backticks in a docstring mean what they do in Markdown
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
