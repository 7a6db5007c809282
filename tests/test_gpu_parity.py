"""The GPU against the CPU. These need a GPU, or Numba's simulator: see test_gpu_build.py."""

import gc
import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import ewfast as ew
import ewfast.gpu

from .cases import BY_NAME, CASES


def has_gpu():
    """Asked of the driver's own tool, so that a GPU which ewfast cannot use fails these tests."""
    tool = shutil.which("nvidia-smi")
    return tool and b"GPU " in subprocess.run([tool, "-L"], capture_output=True).stdout


if not (os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" or has_gpu()):
    pytest.skip("no GPU", allow_module_level=True)
ewfast.gpu.require()

from ewfast_kernels.traversal import cuda as device  # noqa: E402

MODEL = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=2.0)
SHAPE = (37, 34) if device.SIMULATED else (333, 1001)
hardware = pytest.mark.skipif(
    device.SIMULATED, reason="too slow, or not possible, in the simulator"
)
pytestmark = pytest.mark.filterwarnings(
    *["ignore"] if device.SIMULATED else ["default", "error:.*Grid size"]
)


def same(ours, theirs, rtol=1e-12):
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol)


def counts(rng, shape=SHAPE):
    return np.where(rng.random(shape) < 0.1, np.nan, rng.poisson(3, shape))


def fetch(array):
    return device.download(device.DeviceArray.of(array))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "method, steps", [("filter", {}), ("predict", {"steps": 19}), ("smooth", {})]
)
def test_estimators_on_host_and_resident_data(method, steps, order, rng):
    y, run = np.asarray(counts(rng), order=order), getattr(MODEL, method)
    y[:20, 0] = y[5:30, 1] = y[-20:, 2] = y[:, 3] = np.nan  # gaps that cross tiles
    expected = run(y, **steps).mean
    same(run(y, device="cuda", **steps).mean, expected)
    same(fetch(run(device.upload(y), **steps).mean), expected)


def test_a_steady_start_waits_for_the_data(rng):
    model = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=2.0, steady_start=True)
    y = counts(rng, (20, 3))
    y[:18, 0] = np.nan
    expected = model.filter(y).mean
    same(model.filter(y, device="cuda").mean, expected)
    same(fetch(model.filter(device.upload(y)).mean), expected)


def test_options_dtypes_and_pieces(rng, monkeypatch):
    y = rng.poisson(3, (SHAPE[0], 3, 3)).astype(np.int32)
    model = ew.Model(
        "poisson", discount=rng.uniform(0.5, 1, 3), data_weight=0.5, anchor=rng.random((3, 3))
    )
    options = {"exposure": rng.uniform(1, 2, y.shape), "times": rng.random(len(y)).cumsum()}
    monkeypatch.setattr(device, "free_bytes", lambda: 10 * y.nbytes)
    ours, theirs = model.predict(y, device="cuda", **options), model.predict(y, **options)
    same(ours.mean, theirs.mean)
    same(ours.size, theirs.size)
    single = y[:, 0].astype(np.float32)
    out = device.upload(np.zeros_like(single))
    MODEL.filter(device.upload(single), out=out)
    same(fetch(out), MODEL.filter(single).mean, 1e-6)


def test_bad_values_get_the_same_message(rng):
    y = counts(rng, (20, 5))
    y[17, 3] = -2
    messages = set()
    for data, options in (y, {}), (y, {"device": "cuda"}), (device.upload(y), {}):
        with pytest.raises(ValueError, match="series 3, position 17") as error:
            MODEL.filter(data, **options)
        messages.add(str(error.value))
    assert len(messages) == 1


def test_a_lazy_result_asks_for_the_stream_again(rng, monkeypatch):
    """CuPy's arrays name the current stream, which may be another one by then."""
    y, current, used = counts(rng, (5, 2)), [11], []

    class Array:
        memory = device.upload(y)

        @property
        def __cuda_array_interface__(self):
            return self.memory.__cuda_array_interface__ | {"stream": current[0]}

    def stream(handle):
        return SimpleNamespace(handle=handle, synchronize=lambda: None)

    def on_default_stream(*arguments):
        used.append(arguments[4].handle)
        return scan(*arguments[:4])

    scan = device.scan
    monkeypatch.setattr(device.cuda, "external_stream", stream, raising=False)
    monkeypatch.setattr(device, "scan", on_default_stream)
    estimate = MODEL.filter(Array())
    current[0] = 12
    same(fetch(estimate.size), MODEL.filter(y).size)
    assert used == [11, 12]


def test_what_is_not_supported_is_refused_by_name(rng):
    y = counts(rng, (5, 2))
    resident = device.upload(y)
    for call, message in [
        (lambda: MODEL.forecast(y, device="cuda"), "not supported on a GPU"),
        (lambda: MODEL.stream().update(resident), "on a GPU"),
        (lambda: ew.ets.fit(resident), "on a GPU"),
        (lambda: MODEL.filter(resident).quantile(0.5), "quantile"),
        (lambda: MODEL.filter(resident, device="cpu"), "on a GPU"),
        (lambda: MODEL.filter(resident, out=resident), "overlaps"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_family_simulates_and_scores(case):
    shape, model = ((6, 2) if device.SIMULATED else SHAPE), case.model()
    y = model.simulate(*shape, seed=1, **case.draw_sizes)
    same(model.simulate(*shape, seed=1, device="cuda", **case.draw_sizes), y, 1e-9)
    ours, theirs = model.score(y, device="cuda", **case.sizes), model.score(y, **case.sizes)
    same(ours.per_step, theirs.per_step, 1e-10)
    same(ours.total, theirs.total, 1e-10)


def assert_same_fit(y, family, **options):
    ours, theirs = ew.fit(y, family, device="cuda", **options), ew.fit(y, family, **options)
    np.testing.assert_allclose(ours.loglik, theirs.loglik, atol=1e-5, rtol=0)
    inside = theirs.status == "converged"
    assert inside.any()
    for name, error in theirs.stderr.items():
        assert np.nanmax(np.where(inside, abs(ours.stderr[name] / error - 1).T, 0)) < 0.01
        one, other = (
            fit.model.family.constants.get(name, getattr(fit.model, name, None))
            for fit in (ours, theirs)
        )
        close = np.isclose(one, other, 1e-9, 0.01 * np.nan_to_num(error, nan=np.inf).clip(0, 1))
        assert (close.T | ~inside).all(), name
    assert (ours.status == theirs.status).mean() > 0.99
    return ours, theirs


def test_a_fit_with_gaps_and_its_forecast():
    y = ew.Model("poisson", discount=0.5, data_weight=0.9, anchor=9).simulate(SHAPE[0], 2, seed=2)
    y[8:10, 0] = y[-2:, 1] = np.nan
    ours, theirs = assert_same_fit(y, "poisson")
    same(ours.forecast(3).mean, theirs.forecast(3).mean, 1e-4)


@hardware
@pytest.mark.parametrize(
    "name", ["gaussian_variance", "negative_binomial", "binomial", "gaussian", "dirichlet"]
)
def test_families_filter_smooth_and_fit(name):
    case = BY_NAME[name]
    y = case.model().simulate(*SHAPE, seed=3, **case.draw_sizes)
    for run in case.model().filter, case.model().smooth:
        same(run(y, device="cuda", **case.sizes).moments, run(y, **case.sizes).moments)
    assert_same_fit(y, name, **case.sizes)


@hardware
def test_joint_and_pooled_fits_and_a_study():
    y = MODEL.simulate(*SHAPE, seed=3)
    assert_same_fit(y, "poisson", method="joint")
    assert_same_fit(y, "poisson", pool="all")
    ours, theirs = (
        ew.monte_carlo(MODEL, 500, 2000, seed=1, device=d).summary() for d in ("cuda", "cpu")
    )
    for column in ("bias", "rmse", "coverage"):
        np.testing.assert_allclose(ours[column], theirs[column], atol=1e-3)


@hardware
def test_cupy_arrays_stay_on_the_device_and_on_their_stream(rng):
    cupy = pytest.importorskip("cupy")
    y, model = rng.gamma(2, size=(2000, 3000)), ew.Model("gamma", discount=0.9)
    expected, weights = model.filter(y + 300, weights=y), cupy.asarray(y)
    model.filter(weights, weights=weights)
    with cupy.cuda.Stream(non_blocking=True):
        pending = cupy.asarray(y)
        for _ in range(300):
            pending += 1
        estimate = model.filter(pending, weights=weights)
        assert isinstance(estimate.mean, cupy.ndarray)
        same(estimate.mean.get(), expected.mean)
        same(estimate.size.get(), expected.size)
        same(estimate.variance.get()[9:], expected.variance[9:], 1e-6)
        lazy = model.filter(pending, weights=weights)
    gc.collect()  # the stream is gone
    same(lazy.size.get(), expected.size)
    same(MODEL.score(weights.T, axis=1).total, MODEL.score(y).total)


@hardware
def test_torch_tensors_stay_on_the_device_and_on_their_stream(rng):
    torch = pytest.importorskip("torch")
    y = rng.poisson(3, (2000, 3000)).astype(float)
    MODEL.smooth(torch.as_tensor(y, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        pending = torch.as_tensor(y, device="cuda")
        for _ in range(300):
            pending += 1
        estimate = MODEL.smooth(pending)
        assert estimate.mean.is_cuda
        same(estimate.mean.cpu().numpy(), MODEL.smooth(y + 300).mean)
        same(estimate.natural.cpu().numpy(), MODEL.smooth(y + 300).natural)
