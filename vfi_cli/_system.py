"""What vfi asks of the operating system: atomic files, and the C allocator's settings."""

import ctypes
import functools
import os
import platform
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # from malloc.h


def sync(path: Path) -> None:
    """Put a file on the disk, or a power cut could leave its new name on nothing."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it if the block ends without error."""
    scratch = path.with_name(f".vfi-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@functools.cache
def tune_malloc() -> None:
    """Have glibc reuse large buffers, where it would ask the kernel for fresh pages every frame.

    Threads that start afterwards share one heap, so that what one frees serves the others.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_TOP_PAD, 64 << 20)  # a whole heap of an earlier thread, so that it is kept too
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts


def release_freed_memory() -> None:
    """Give the system back what `tune_malloc` has the allocator keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
