"""Sphinx's settings for the manual. CONTRIBUTING.md has the command that builds it."""

project = "Roost"
extensions = ["myst_parser"]
# Headings get the anchors that GitHub gives them, so one link works in both places.
myst_heading_anchors = 4
# Smart quotes would turn the `--` of an option into a dash.
smartquotes = False
highlight_language = "text"

html_theme = "furo"
html_title = "Roost"
html_show_copyright = False
