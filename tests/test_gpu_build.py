"""What can be checked without a GPU: the kernels' logic in the simulator, and their PTX."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

import ewfast as ew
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
