"""The device and the number format that models run on."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import PartialState

from rgr_data.errors import InputError
from rgr_data.settings import Precision

# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def processes() -> PartialState:
    """This process's place in its job. Without `cpu=True`, ranks on a CPU would each run alone."""
    return PartialState(cpu=not torch.cuda.is_available())


def default_device() -> torch.device:
    return processes().device


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """The type for convolutions and matrix products. Emulated bf16 is far slower than fp32."""
    if precision == "fp16" and device.type != "cuda":
        raise InputError("precision = 'fp16' needs a CUDA GPU. Use 'auto'.")
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


@contextmanager
def within_memory(purpose_and_advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"The GPU has too little memory {purpose_and_advice}.") from error


def keep_freed_memory() -> None:
    """Have this process reuse up to 2 GB of the memory that it frees.

    glibc hands each large tensor back to the kernel, which clears it again, page by page, for the next
    one. On a CPU that is a sixth of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
