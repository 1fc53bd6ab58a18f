"""Where torch does its work: the device, and the number of threads."""

import contextlib
import os
import re
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from railgym.utils.validation import unknown_name


def check_device(device: object) -> str:
    """The name of a device that this machine has. "auto" is a GPU if there is one."""
    import torch

    name = str(device) if isinstance(device, torch.device) else device
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    present = ["cuda", *gpus] if gpus else []
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name == "auto":
        return present[0]
    if not isinstance(name, str) or not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise unknown_name("device", device, ["cpu", "cuda", "cuda:N", "mps", "auto"])
    if name not in present:
        raise ValueError(
            f"the device {name} is not available to torch {torch.__version__} here; use {' or '.join(present)}"
        )
    return name


def check_threads(count: int) -> None:
    cores = os.cpu_count() or 1
    if count > max(4 * cores, 32):
        raise ValueError(f"threads is {count}, but this machine has {cores} cores; use at most that many")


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
