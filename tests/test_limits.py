"""Containers' quotas, on made-up cgroup files, and `ulimit -v` in a process of its own."""

import math
import os
import sys

import numpy as np
import pytest

import ewfast as ew
from ewfast_kernels import limits

from .test_processes import printed, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
V1 = "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n1:cpuset:/\n"


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    def forget():
        limits.cpus.cache_clear()
        limits.memory.cache_clear()

    def make(own, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (files | {"proc/self/cgroup": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if name in files else text)

    monkeypatch.setattr(limits, "ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.delenv("EWFAST_NUM_THREADS", raising=False)
    forget()
    yield make
    forget()


def v1_quota(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/\n", {"cpu.max": "9000000 100000"}, 64),
        ("0::/job/a\n", {"job/cpu.max": "200000 50000", "job/a/cpu.max": "800000 100000"}, 4),
        (V1, v1_quota(200_000), 2),
        (V1, v1_quota(-1), 64),
        ("", {}, 64),
    ],
)
def test_threads_follow_the_quota(cgroup, own, files, threads):
    cgroup(own, files)
    assert ew.get_num_threads() == threads
    ew.set_num_threads(7)
    assert ew.get_num_threads() == 7


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/\n", {"memory.max": 200_000_000}),
        ("0::/job/a\n", {"job/memory.max": 200_000_000, "job/a/memory.max": "max"}),
        (V1, {"memory/docker/ab/memory.limit_in_bytes": 200_000_000}),
    ],
)
def test_the_memory_guard_follows_the_quota(cgroup, own, files):
    cgroup(own, files)
    with pytest.raises(MemoryError, match=r"0\.4 GB, and this machine or container has 0\.2 GB"):
        ew.Model("poisson", discount=0.5).filter(np.broadcast_to(1.0, (5000, 10_000)))


def test_without_a_quota_the_machine_is_the_limit(cgroup):
    assert limits.cpus() == math.inf
    assert limits.memory() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


MANY_THREADS = """
import resource, threading
import numpy as np, ewfast as ew
from ewfast_kernels.threads import for_each
y, model = np.random.default_rng(0).poisson(3, (300, 4000)), ew.Model("poisson", discount=0.9)
ew.set_num_threads(1)
alone = model.filter(y).mean
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 30),) * 2)
ew.set_num_threads(24)
together = threading.Barrier(24)
for_each(lambda _: together.wait(60), 24)
for_each(lambda _: threading.Event().wait(0.01), 24, deep_stack=True)
print(np.array_equal(model.filter(y).mean, alone))
"""


def test_many_threads_run_in_a_limited_address_space():
    assert printed(python("-c", MANY_THREADS)) == "True"
