"""Threads, forks, the disk cache and other CPUs. Most of these start new interpreters."""

import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ewfast as ew
from ewfast_kernels import threads
from ewfast_kernels.traversal import handover

ROOT = Path(__file__).resolve().parents[1]
MODEL = ew.Model("poisson", discount=0.9)
PANEL = np.random.default_rng(0).poisson(3, (500, 800))
FILTER = """
import ewfast as ew
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    print(ew.Model("{}", discount=0.5).filter([9.0, 0.0]).moments[-1], bool(passes.buffer))
"""


def python(*arguments, path=ROOT, **variables):
    folders = [path, ROOT, ROOT / "kernels", *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    env |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, env=env, cwd=ROOT, text=True, stdout=subprocess.PIPE)


def printed(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    return output.strip()


def last_row(_=None):
    return MODEL.filter(PANEL).mean[-1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_concurrent_threads_and_forked_children():
    ew.set_num_threads(3)
    expected = last_row()
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(last_row, range(12)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        rows += pool.map_async(last_row, range(4)).get(60)
    np.testing.assert_array_equal(rows, [expected] * 16)


@pytest.mark.parametrize("order", "CF")
def test_short_calls_share_their_series_with_helpers_awake_or_asleep(order, monkeypatch):
    y, shared = np.array(PANEL[:200, :797], float, order=order), []
    ew.set_num_threads(1)
    expected = MODEL.filter(y).mean
    ew.set_num_threads(3)
    monkeypatch.setattr(handover, "calls_come_fast", lambda: not shared.append(1))
    for turn in range(200):
        time.sleep(0.002 * (turn % 20 == 0))
        assert np.array_equal(MODEL.filter(y * 2.0**turn).mean, expected * 2.0**turn)
        spoilt = y.copy("K")
        spoilt[-1, 4 * turn] = -1
        with pytest.raises(ValueError, match=rf"\b{4 * turn}\b"):
            MODEL.filter(spoilt)
    assert len(shared) >= 400


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_the_thread_count_follows_affinity_then_the_environment_then_the_call(monkeypatch):
    monkeypatch.delenv("EWFAST_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert ew.get_num_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("EWFAST_NUM_THREADS", "5")
    assert ew.get_num_threads() == 5
    ew.set_num_threads(3)
    assert ew.get_num_threads() == 3
    with pytest.raises(ValueError, match="threads"):
        ew.set_num_threads(0)


def test_the_cache_survives_races_damage_and_edits(tmp_path):
    sources, cache = tmp_path / "ewfast_kernels", tmp_path / "cache"
    shutil.copytree(
        ROOT / "kernels/ewfast_kernels", sources, ignore=shutil.ignore_patterns("__pycache__")
    )

    def start(family):
        return python("-c", FILTER.format(family), path=tmp_path, NUMBA_CACHE_DIR=cache)

    racers = [start("poisson"), start("gaussian_variance")]
    assert list(map(printed, racers)) == ["3.0 True", "27.0 True"]
    assert [printed(start(x)) for x in ("poisson", "gaussian_variance")] == [
        "3.0 False",
        "27.0 False",
    ]

    for number, entry in enumerate(path for path in cache.rglob("*") if path.is_file()):
        content = entry.read_bytes()
        entry.write_bytes(
            content[:100] if number % 2 else content[:-900] + bytes(400) + content[-500:]
        )
    assert printed(start("poisson")) == "3.0 True"

    base = sources / "families/base.py"  # not the file that holds the stage
    base.write_text(base.read_text().replace("x[0] = y[0]", "x[0] = 2.0 * y[0]"))
    assert printed(start("poisson")) == "6.0 True"


VERBS = """
import numpy as np, ewfast as ew
from numba.core import event
y = np.random.default_rng(0).poisson(5, (60, 20)) + 1.0
with event.install_recorder("numba:run_pass") as passes:
    fit = ew.fit(y, "poisson")
    fit.forecast(3).upper, fit.score(y), fit.smooth(y)
    ew.fit(y, "ets").forecast(3).mean
    ew.Model("multivariate_gaussian", discount=0.9).filter(y)
print(sorted({found.data["qualname"] for _, found in passes.buffer}), end="")
"""


def test_a_second_process_compiles_nothing():
    """The cache falls back to compiling in silence, as it would if Numba's interfaces changed."""
    exec(VERBS)
    assert printed(python("-c", VERBS)) == "[]"


def test_no_folder_is_writable(tmp_path):
    sources, blocked = tmp_path / "ewfast_kernels", tmp_path / "file"
    shutil.copytree(
        ROOT / "kernels/ewfast_kernels", sources, ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in (blocked, sources / "__pycache__"):  # permissions would not stop root; a file does
        path.touch()
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], blocked)
    assert printed(python("-c", FILTER.format("poisson"), path=tmp_path, **folders)) == "3.0 True"


def test_importing_loads_nothing_heavy():
    heavy = (
        "pandas polars pyarrow xarray narwhals matplotlib dask duckdb tqdm scipy.stats numba.cuda"
    )
    code = f"import ewfast, sys; print([m for m in {heavy.split()} if m in sys.modules])"
    assert printed(python("-c", code)) == "[]"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 extension")
def test_the_avx2_build_with_bounds_checks():
    chosen = (
        "test_lanes or test_tails_and_tiles or test_long_gaps or test_the_best_peak and poisson-20 "
        "or test_families and (gamma or gaussian]) and match_the_reference"
    )
    files = [f"tests/test_{name}.py" for name in ("lanes", "estimators", "families", "fit")]
    build = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": 1}
    assert " passed" in printed(python("-m", "pytest", "-q", *files, "-k", chosen, **build))


STUDY = """
import ewfast as ew
model = ew.Model("poisson", discount=0.8, data_weight=0.8, anchor=3)
for count in 2, 1:
    ew.set_num_threads(count)
    print(ew.monte_carlo(model, 40, 256, seed=0).estimates[40]["discount"].tobytes().hex())
"""


def test_threads_of_a_study_may_race_on_first_use():
    racing, alone = printed(python("-c", STUDY)).split()
    assert racing == alone


POOLED = """
import numpy as np, ewfast as ew
y = np.random.default_rng(0).poisson(5, (60, 4)).astype(float)
print(ew.fit(y, "counts").forecast(3, n_paths=200).paths.sum(axis=0).tolist())
"""


def test_no_kernel_reads_memory_that_it_has_freed(capsys):
    """With these settings, glibc overwrites whatever is freed."""
    exec(POOLED, {})
    spoiling = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"
    found = printed(python("-c", POOLED, GLIBC_TUNABLES=spoiling))
    assert found.strip() == capsys.readouterr().out.strip()


@pytest.mark.parametrize("deep_stack", [False, True])
def test_tasks_run_once_and_none_outlives_an_error(deep_stack):
    ew.set_num_threads(3)
    for count in range(40):
        done = []
        threads.for_each(done.append, count, deep_stack=deep_stack)
        assert sorted(done) == list(range(count))
    together, ended = threading.Barrier(3), []

    def task(number):
        together.wait(60)
        if number == 1:
            raise KeyError(number)
        time.sleep(0.05)
        ended.append(number)

    with pytest.raises(KeyError):
        threads.for_each(task, 3, deep_stack=deep_stack)
    assert sorted(ended) == [0, 2]
    before = threading.active_count()
    for _ in range(100):
        threads.for_each(id, 3, deep_stack=deep_stack)
    assert threading.active_count() <= before
