"""One model of a report, its renderers for the terminal, the page and CSV, and the style of plots."""
