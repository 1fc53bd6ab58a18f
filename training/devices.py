"""Where torch does its work: the device, and the number of threads."""

import contextlib
from collections.abc import Iterator
from typing import Any

from threadpoolctl import threadpool_limits


def check_device(device: Any) -> str:
    """The name of a device that this machine has. "auto" is a GPU if there is one."""
    import torch

    if device == "auto":
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=device).item()
    except Exception as error:  # its class depends on the device
        raise ValueError(f"the device {device} is not available; use cpu, cuda, mps or auto") from error
    return str(device)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)
