"""Sphinx's settings, for `make docs`."""

import gbgm_jax

project = "gbgm_jax"
release = gbgm_jax.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 3  # Links to headings then work as they do on GitHub, and are checked.
default_role = "literal"  # The docstrings put code between single backticks.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the arrays' shapes, which say more than the types.
autodoc_inherit_docstrings = False
add_module_names = False
napoleon_use_ivar = True  # Otherwise a named tuple's fields would be listed twice.
