"""What can be checked without a GPU: the kernels' logic in the simulator, and their PTX."""

import os
import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import ewfast as ew
import ewfast.gpu
from ewfast_kernels.fitting.sandwich import sandwich_stage
from ewfast_kernels.fitting.search import search_stage
from ewfast_kernels.fitting.summary import summary_stage
from ewfast_kernels.simd import local
from ewfast_kernels.simd.lanes import to_bits
from ewfast_kernels.stages.errors import errors_stage
from ewfast_kernels.stages.filter import (
    carrying_stage,
    far_predictor_stage,
    filter_stage,
    predictor_stage,
)
from ewfast_kernels.stages.locate import locator_stage
from ewfast_kernels.stages.score import score_stage
from ewfast_kernels.stages.simulate import simulator_stage
from ewfast_kernels.stages.smooth import smoother_stage
from ewfast_kernels.traversal.device_array import DeviceArray
from ewfast_kernels.traversal.plan import presence
from ewfast_kernels.traversal.stage import Kind, Role, stage

from .cases import BY_NAME, CASES
from .test_processes import printed, python

pytest.importorskip("numba_cuda")
STAGES = [
    (filter_stage, True),
    (predictor_stage, False),
    (far_predictor_stage, False),
    (smoother_stage, False),
    (locator_stage, False),
    (simulator_stage, False, "draws"),
    (score_stage, False, False),
    (summary_stage, False, True),
    (search_stage, False, 0),
    (sandwich_stage, False, 0),
    (carrying_stage, False),
]
# A stage reaches a family only through its functions, so each is compiled with one of the other.
FAMILIES = CASES if os.environ.get("EWFAST_ALL_PTX") else [BY_NAME["gaussian_variance"]]


@pytest.fixture
def to_ptx(monkeypatch):
    from numba import cuda

    from ewfast_kernels.traversal import cuda as device

    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: hopper)

    def compile_stage(stage):
        dtypes = (np.dtype(np.float64),) * len(stage.roles)
        kernel = device.kernel_for(stage, presence(stage, stage.roles), dtypes)
        return cuda.compile_ptx(kernel, device.SIGNATURE, cc=(9, 0))[0]

    return compile_stage


@pytest.mark.parametrize("case", FAMILIES, ids=lambda case: case.name)
@pytest.mark.parametrize("factory, variant", [(s[0], s[1:]) for s in STAGES])
def test_every_stage_compiles(factory, variant, case, to_ptx):
    ptx = to_ptx(factory(case.family.kernel, *variant))
    assert ".entry" in ptx and ".f64" in ptx
    assert not re.findall(r"\b(?:ld|st)(?:\.\w+)*\.[usb]8\b.*", ptx), "values move byte by byte"


@pytest.mark.parametrize("address, strides", [(4100, None), (4096, (12,))])
def test_unaligned_device_arrays_are_refused(address, strides):
    def array(typestr):
        fields = {"shape": (3,), "typestr": typestr, "data": (address, False), "strides": strides}
        return SimpleNamespace(__cuda_array_interface__=fields)

    assert DeviceArray.of(array("<f4")).address == address
    with pytest.raises(ValueError, match="of y must be multiples of its 8-byte values"):
        DeviceArray.of(array("<f8"), "y")


def test_a_small_launch_gives_no_warning():
    from ewfast_kernels.traversal import cuda as device

    kernel = device.cuda.jit(lambda: None)
    with pytest.warns(Warning, match="Grid size"):
        kernel[2, 32]
    with warnings.catch_warnings(action="error"):
        assert device.configured(kernel, 1, 0, 0).griddim == (1, 1, 1)


@pytest.mark.parametrize("name", ["gaussian_variance", "binomial", "gamma"])
def test_the_errors_of_a_fit_compile(name, to_ptx):
    family = BY_NAME[name].family
    assert ".entry" in to_ptx(errors_stage(family.kernel, False, family.spread_kernel))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_function_of_every_family_compiles(case, to_ptx):
    f = case.family.kernel
    rejects, statistic, solve, precision, draw = (
        f.rejects,
        f.statistic,
        f.solve,
        f.precision,
        f.draw,
    )
    log_kernel, log_base, log_marginal = f.log_kernel, f.log_base, f.log_marginal or f.log_kernel
    score, solved = f.constant_score or f.draw, f.solved
    integrable, has_score = bool(f.log_marginal), bool(f.constant_score)

    @stage(cells=Role(Kind.STATE, 20))
    def use_all(cells):
        v, p = cells[0], local(cells, solved)
        v[0] = statistic(v, v, v)
        solve(v, v, p)
        precision(v, v, v, p, v)
        draw(to_bits(v[0]), v[1], v, v, p, v)
        v[0] = log_kernel(v, v, v, p) + log_base(v, v[1], v)
        if integrable:
            v[1] = log_marginal(v, v[1], v, v[2], v)
        if has_score:
            score(v, v[1], v, v, v, v)
        return rejects(v, v[1], v)

    assert ".entry" in to_ptx(use_all)


def test_the_kernels_agree_with_the_cpu_in_the_simulator():
    run = python("-m", "pytest", "-q", "tests/test_gpu_parity.py", NUMBA_ENABLE_CUDASIM=1)
    assert " passed" in printed(run)


def test_a_missing_compiler_is_not_blamed_on_the_driver(monkeypatch):
    from numba import cuda

    monkeypatch.setattr(cuda, "is_available", lambda: False)
    monkeypatch.setattr(cuda, "cuda_error", lambda: None)
    with pytest.raises(ImportError, match="libnvvm"):
        ewfast.gpu.require()


def test_parity_fails_where_a_gpu_is_present_but_unusable(tmp_path):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho GPU 0: a card")
    tool.chmod(0o755)
    hidden = {"PATH": tmp_path, "CUDA_VISIBLE_DEVICES": ""}
    run = python("-m", "pytest", "-q", "tests/test_gpu_parity.py", **hidden)
    assert "no CUDA GPU" in run.communicate()[0] and run.returncode == 2


def test_without_a_gpu_the_error_is_clear_and_the_rest_works():
    from numba import cuda

    if cuda.is_available():
        pytest.skip("there is a GPU")
    model = ew.Model("poisson", discount=0.5, data_weight=1, anchor=1)
    for call in (
        model.filter,
        model.simulate,
        lambda n, **options: ew.monte_carlo(model, n, **options),
    ):
        with pytest.raises(RuntimeError, match="no CUDA GPU"):
            call(5, device="cuda")
    assert model.filter([3, 0]).mean[1] == 1


def test_a_size_that_the_cpu_leaves_open_compiles(to_ptx):
    assert "PyThread" not in to_ptx(filter_stage(ew.MultivariateGaussian(9).kernel, False))
