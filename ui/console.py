"""Spyder and qtconsole run the same kernel as a notebook, but they cannot show a widget."""

import contextlib
import sys


def in_console() -> bool:
    """Spyder has a kernel of its own. A console of Jupyter's shows only as the program that started the kernel."""
    if "spyder_kernels" in sys.modules:
        return True
    import psutil  # every kernel has it

    with contextlib.suppress(psutil.Error):
        for parent in psutil.Process().parents()[:2]:  # in a venv on Windows, a launcher stands between
            if any(
                word.removesuffix(".exe").endswith(("qtconsole", "jupyter-console")) for word in parent.cmdline()[:3]
            ):
                return True
    return False
