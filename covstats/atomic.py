"""Writing a file without harm: to patients' data, to an earlier file, its links or permissions."""

import os
import shutil
import stat
import uuid
from pathlib import Path

from covstats.errors import FileError, OptionError

# Every file that this process has read patients from, as it was then. They are kept here, and not
# in cohorts, so that no path can reach a table, a report or a model file.
_SOURCES: dict[Path, os.stat_result] = {}


def protect(source: Path) -> None:
    """Let no save replace this file, under any of its names."""
    _SOURCES[source.resolve()] = source.stat()


def located(path: str | os.PathLike[str]) -> Path:
    """The file that a user named, with ~ as their home folder."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"A file is named by its path, not by {type(path).__name__}.")
    if "\0" in str(path):
        raise FileError(f"{str(path)!r} cannot be a file's path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for "~draft.docx"


def check(path: str | Path) -> None:
    """Refuse a path that must not be written to."""
    target = located(path)
    try:
        found = target.stat()
    except OSError:  # nothing is there to harm
        return
    if stat.S_ISDIR(found.st_mode):
        raise FileError(f"{str(path)!r} is a folder. Name a file, in it or elsewhere.")
    for source, then in list(_SOURCES.items()):
        # A file that has moved keeps its number, which a new file may take over once it is gone.
        moved = os.path.samestat(found, then) and found.st_mtime_ns == then.st_mtime_ns
        if moved or (source.exists() and target.samefile(source)):
            raise FileError(f"Patients were read from {path}, so it is not replaced. Name another.")


def write(path: str | Path, content: bytes) -> Path:
    check(path)
    target = located(path)
    try:
        real = Path(os.path.realpath(target))
        if real.is_file():
            _replace(real, content)
        elif target.exists():  # a pipe or a device
            target.write_bytes(content)
        else:
            real.parent.mkdir(parents=True, exist_ok=True)
            _replace(real, content)
            _SOURCES.pop(real, None)
    except OSError as error:
        raise FileError(f"Cannot write {target}: {error.strerror}.") from error
    return target


def _replace(file: Path, content: bytes) -> None:
    """By way of a draft, so that an interrupted save leaves the earlier file whole."""
    draft = file.with_name(f".{uuid.uuid4().hex}.part")
    old = file.stat() if file.exists() else None
    try:
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        draft.write_bytes(content)
        if old is None:
            draft.replace(file)
            return
        new = draft.stat()
        if old.st_nlink == 1 and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid):
            shutil.copystat(file, draft)
            os.utime(draft)
            draft.replace(file)
        else:  # only the file itself keeps its other names and its owners
            draft.unlink()
            file.write_bytes(content)
    finally:
        draft.unlink(missing_ok=True)
