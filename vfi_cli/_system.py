"""What vfi asks of the operating system: atomic files, and the C allocator's settings."""

import ctypes
import functools
import mmap
import os
import platform
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8  # malloc.h
_DEFAULT_MMAP_MAX = 65536
_HUGE_PAGED_BYTES = 896 << 20  # with the padding, under the threshold for giving memory back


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
        libc = ctypes.CDLL(None)
        mallopt = libc.mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_TOP_PAD, 64 << 20)  # a whole heap of an earlier thread, so that it is kept too
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        _ask_for_huge_pages(libc)


def release_freed_memory() -> None:
    """Give the system back what `tune_malloc` has the allocator keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Extend the heap's addresses and mark them, so that they fill with 512 times fewer faults.

    No memory is taken until it is used.
    """
    libc.valloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_PAGED_BYTES)
    libc.mallopt(_MMAP_MAX, 0)  # or a block so large would lie outside the heap
    block = ctypes.c_void_p(libc.valloc(size))
    libc.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)
    if block:
        libc.madvise(block, size, mmap.MADV_HUGEPAGE)
        libc.free(block)
