"""What all reports share: tables, intervals as text, CSV, the frame of a page, and the style of plots."""

import contextlib
import os
import sys

# Reports need no back end, but matplotlib cannot be imported while MPLBACKEND names one that it does not know.
if os.environ.get("MPLBACKEND") and "matplotlib" not in sys.modules:
    _backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = _backend
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend  # for the user's plots
