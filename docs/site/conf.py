"""Sphinx's settings. It builds the pages that write_pages.py wrote."""

project = html_title = "railgym"
extensions = ["myst_parser"]
myst_enable_extensions = ["deflist"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of a flag into a dash
suppress_warnings = ["misc.highlighting_failure"]

maximum_signature_line_length = 80
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # summaries need a server, and the site is opened from the disk
