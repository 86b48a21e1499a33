"""Advisory file locks, which keep two agecam processes from overwriting each other's outputs."""

import io
import sys
from typing import IO, Any

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _LOCKFILE_FAIL_IMMEDIATELY = 1
    _LOCKFILE_EXCLUSIVE_LOCK = 2
    _ERROR_LOCK_VIOLATION = 33
    # Windows locks also block reads, so these lock single bytes far beyond the end of any file.
    _OWNER_LOCK_OFFSET = 1 << 62
    _APPEND_LOCK_OFFSET = _OWNER_LOCK_OFFSET + 1

    def _make_overlapped(offset: int) -> ctypes.Array[ctypes.c_uint64]:
        """Return a Win32 OVERLAPPED structure, whose third field is the file offset."""
        return (ctypes.c_uint64 * 4)(0, 0, offset, 0)

    def _get_handle(file: IO[Any]) -> ctypes.c_void_p:
        return ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))

    def _lock_file(file: IO[Any], shared: bool, wait: bool) -> bool:
        flags = 0 if shared else _LOCKFILE_EXCLUSIVE_LOCK
        flags |= 0 if wait else _LOCKFILE_FAIL_IMMEDIATELY
        overlapped = _make_overlapped(_OWNER_LOCK_OFFSET)
        is_acquired = _kernel32.LockFileEx(_get_handle(file), flags, 0, 1, 0, overlapped)
        return bool(is_acquired) or ctypes.get_last_error() != _ERROR_LOCK_VIOLATION

    class AppendingFile(io.FileIO):
        """A file whose appends are atomic. Windows appends with a separate seek and write."""

        def write(self, data: Any, /) -> int:
            """Append `data` under an exclusive lock, and return the number of bytes written."""
            handle = _get_handle(self)
            overlapped = _make_overlapped(_APPEND_LOCK_OFFSET)
            _kernel32.LockFileEx(handle, _LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, overlapped)
            try:
                return super().write(data)
            finally:
                _kernel32.UnlockFileEx(handle, 0, 1, 0, overlapped)

else:
    import fcntl

    AppendingFile = io.FileIO  # O_APPEND is atomic on POSIX.

    def _lock_file(file: IO[Any], shared: bool, wait: bool) -> bool:
        flags = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        flags |= 0 if wait else fcntl.LOCK_NB
        try:
            fcntl.flock(file, flags)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True


def acquire_lock(file: IO[Any], *, shared: bool = False, wait: bool = False) -> bool:
    """Lock an open file until it is closed or the process ends.

    Args:
        file: The file to lock.
        shared: Whether other shared locks may coexist with this one.
        wait: Whether to block until the lock is free.

    Returns:
        False if a conflicting lock is held. True otherwise, also on a file system without locks,
        such as some network shares, which must remain usable.
    """
    return _lock_file(file, shared, wait)
