"""The `dropflow` command with no profile, and no earlier run to compare with."""

import gc
import sys
from types import SimpleNamespace

from core.cli import start

gc.disable()  # as good as the command's own setting, which comes after this import
from core.runs.earlier import Earlier  # noqa: E402

Earlier.runs_before = lambda *_: []
sys.modules["core.transform.profiler"] = SimpleNamespace(Profilers=lambda *_: SimpleNamespace(finish=list))
gc.enable()
start()
