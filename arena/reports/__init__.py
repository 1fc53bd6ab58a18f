"""What all reports share: tables, intervals as text, CSV, the frame of a page, and the style of plots."""
