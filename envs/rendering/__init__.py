"""Drawing on a canvas, and showing the canvas in a window or a notebook."""
