"""Work files. Each attempt writes a folder of its own, which never changes afterwards."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from core.errors import Outage, Refused
from core.runs.clock import Clock
from core.runs.documents import VERSION, Document
from core.storage.store import Store
from core.transform.job import ACCEPTED
from core.transform.results import Report

if TYPE_CHECKING:
    from core.storage.in_place import InPlace

T = TypeVar("T")
R = TypeVar("R")

REPORT = "report.json"


class _StoredReport(Document):
    report: Report


@lru_cache(4)
def _parsed(content: bytes) -> _StoredReport:
    """Most of a run's activities want its report, which for a wide file is long. None may change it."""
    return _StoredReport.model_validate_json(content)


def work_path(flow: str, folder: str = "", name: str = "") -> str:
    return f"flows/{flow}/work/{folder}/{name}" if folder else f"flows/{flow}/work/"


def release(scratch: Path, folder: str) -> None:
    """Free the disk that a folder's downloads take."""
    shutil.rmtree(scratch / folder, ignore_errors=True)


class Work:
    """Remembers up to `memory` bytes of small files, to save downloading what this process just wrote.

    With one worker, every storage call is made in a fixed order on the caller's thread.
    """

    def __init__(self, store: Store, disk: Path, clock: Clock, memory: int = 0, workers: int = 1) -> None:
        self._store, self._disk, self._clock, self._memory = store, disk, clock, memory
        self._workers = workers
        self._recent: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def new_folder(self, ticket: int, scratch: Path) -> Path:
        """Where to write what `keep` takes. Its name tells the sweep which order may adopt it."""
        out = scratch / f"{ticket}-{self._clock.token()}"
        out.mkdir()
        return out

    def keep(self, flow: str, out: Path, report: Report) -> str:
        """Move the files in `out` to the work folder of that name. `fetch` looks in `out` first."""
        folder = out.name
        (out / REPORT).write_bytes(_StoredReport(report=report).model_dump_json(by_alias=True).encode())

        def upload(file: Path) -> None:
            path = work_path(flow, folder, file.name)
            self._remember(path, file)
            if self._memory and file.name == ACCEPTED:
                # The build reads it next, so it would be back on this disk in a moment anyway.
                self._store.write(path, file)
            else:
                self._store.hand_over(path, file)

        self._each(upload, sorted(filter(Path.is_file, out.iterdir())))
        return folder

    def fetch_all(self, flow: str, files: Sequence[tuple[str, str]], scratch: Path) -> list[Path]:
        """Each is a folder and a name."""
        return self._each(lambda file: self.fetch(flow, *file, scratch), files)

    def fetch(self, flow: str, folder: str, name: str, scratch: Path) -> Path:
        path = work_path(flow, folder, name)
        place = scratch / folder
        place.mkdir(exist_ok=True)
        if (place / name).exists():
            return place / name
        if (content := self._recent.get(path)) is not None:
            (place / name).write_bytes(content)
            return place / name
        file = self._store.local_path(path, place)
        self._remember(path, file)
        return file.rename(place / name) if file.parent == place else file

    def in_place(self, flow: str, folder: str, name: str) -> "InPlace":
        from core.storage.in_place import InPlace

        return InPlace(self._store, work_path(flow, folder, name))

    def report(self, flow: str, folder: str) -> Report:
        path = work_path(flow, folder, REPORT)
        stored = _parsed(self._recent.get(path) or self._store.read(path)[0])
        if stored.version > VERSION:
            raise Refused(f"{self._store}/{path} was written by a newer dropflow. Upgrade this one.")
        return stored.report

    def discard(self, flow: str, folders: Iterable[str]) -> None:
        for folder in sorted(folders):
            self.delete([file.path for file in self._store.list(work_path(flow, folder))])

    def delete(self, paths: Iterable[str]) -> None:
        def delete(path: str) -> None:
            with self._lock:
                self._recent.pop(path, None)
            self._store.delete(path)

        self._each(delete, list(paths))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on this machine's disk. Its lock dies with the process, which marks it as abandoned."""
        from filelock import FileLock

        folder = self._disk / self._clock.token()
        lock = folder.with_suffix(".lock")
        try:
            self._disk.mkdir(parents=True, exist_ok=True)
            with FileLock(lock):
                try:
                    folder.mkdir()
                    yield folder
                finally:
                    shutil.rmtree(folder, ignore_errors=True)
        except OSError as error:
            raise Outage(f"This machine's disk failed the run: {error}") from None
        finally:
            with suppress(OSError):
                lock.unlink()

    def clear_abandoned_scratch(self) -> None:
        from filelock import FileLock

        for folder in filter(Path.is_dir, self._disk.glob("*")):
            lock = folder.with_suffix(".lock")
            with suppress(OSError):
                with FileLock(lock, blocking=False):
                    shutil.rmtree(folder)
                lock.unlink()

    def _each(self, call: Callable[[T], R], items: Sequence[T]) -> list[R]:
        from core.sinks.lake.threads import side_by_side

        return side_by_side(call, items, self._workers)

    def _remember(self, path: str, file: Path) -> None:
        if file.stat().st_size < self._memory // 4:
            with self._lock:
                self._recent[path] = file.read_bytes()
                excess = sum(map(len, self._recent.values())) - self._memory
                while excess > 0:
                    excess -= len(self._recent.pop(next(iter(self._recent))))
