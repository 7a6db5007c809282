"""What a container, a batch scheduler or `ulimit` allows this process. No limit is infinity.

joblib and Dask read only the top cgroup, which misses the quota of a Slurm job or a systemd unit.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

if sys.platform != "win32":
    import resource

ROOT = Path("/")


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of those around them, in versions 1 and 2."""
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (ROOT / "sys/fs/cgroup" / controllers / x for x in (own, *own.parents))


def _read(folder: Path, *names: str) -> list[int]:
    """The numbers in these files. There are none without a limit, which is written max or -1."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []


@cache
def cpus() -> float:
    """The CPUs' worth of time in the tightest quota."""
    files = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    quotas = (_read(folder, *names) for folder in _cgroups("cpu") for names in files)
    return min((time / period for time, period in filter(None, quotas)), default=math.inf)


@cache
def memory() -> float:
    """The bytes that are installed, or the tightest quota."""
    files = "memory.max", "memory.limit_in_bytes"
    sizes = [x for folder in _cgroups("memory") for name in files for x in _read(folder, name)]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(sizes, default=math.inf)


def address_space() -> float:
    """The bytes that `ulimit -v` allows. It counts what is reserved, even if it is never used."""
    if sys.platform == "win32":
        return math.inf
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit
