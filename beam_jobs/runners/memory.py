"""When glibc hands memory back to the system. With another C library its part of this does nothing."""

import ctypes
import platform

import pyarrow as pa

_MEGABYTE = 1 << 20
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """By default each batch's arrays go back to the system, and the next batch waits for fresh pages."""
    if _GLIBC:
        for setting, megabytes in ((_TRIM_THRESHOLD, 256), (_TOP_PAD, 64), (_MMAP_THRESHOLD, 32)):
            _GLIBC.mallopt(setting, megabytes * _MEGABYTE)


def return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so each step's peak would come on top of the last."""
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
