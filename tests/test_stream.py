"""Streams, and the files that they and models are saved in."""

import json
import os
import signal
import zipfile

import numpy as np
import pytest

import ewfast as ew

equal = np.testing.assert_array_equal
MODEL = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=2.0)


@pytest.mark.parametrize("sizes", ["exposure", "weights"])
def test_any_chunking_equals_one_batch(sizes, rng):
    y = np.where(rng.random((90, 20)) < 0.3, np.nan, rng.poisson(3, (90, 20)))
    options = {
        sizes: rng.uniform(1, 2, y.shape),
        "times": np.datetime64("2025-01-01") + rng.integers(3, size=90).cumsum(),
    }
    whole, score = MODEL.filter(y, **options), MODEL.score(y, **options)
    for _ in range(5):
        stream, edges = MODEL.stream(), [0, *np.sort(rng.integers(90, size=6)), 90]
        for part in map(slice, edges, edges[1:]):
            own = {name: value[part] for name, value in options.items()}
            equal(stream.score(y[part], **own).per_step, score.per_step[part])
            estimate = stream.update(y[part], **own)
            equal(estimate.mean, whole.mean[part])
            equal(estimate.size, whole.size[part])
        assert stream.n_steps == 90


def test_a_refused_chunk_leaves_the_state_as_it_was(rng):
    y, stream = rng.poisson(3, (600, 300)).astype(float), MODEL.stream()
    stream.update(y[:10])
    bad = y[10:].copy()
    bad[-1, -1] = -1
    for chunk, options in (bad, {}), (y[10], {}), (y[10:, :5], {}), (y[10:], {"exposure": 1}):
        with pytest.raises(ValueError):
            stream.update(chunk, **options)
    equal(stream.update(y[10:]).mean, MODEL.filter(y).mean[10:])
    equal(stream.forecast(3, n_paths=50).upper[80], MODEL.forecast(y, 3, n_paths=50).upper[80])


def test_time_cannot_run_back_between_chunks():
    stream = MODEL.stream()
    stream.update([1, 2], times=[0, 5])
    with pytest.raises(ValueError, match="times"):
        stream.update([1], times=[4])


def test_a_forecast_does_not_change_when_the_stream_moves_on():
    stream = MODEL.stream()
    stream.update(3)
    forecast = stream.forecast(4)
    stream.update(50)
    equal(forecast.upper[95], MODEL.forecast([3], 4).upper[95])


def test_models_are_saved_whole(tmp_path):
    family = ew.Product(n=ew.NegativeBinomial([2, 3]), x=ew.MultivariateGaussian(2))
    anchor = {"n": 1, "x": ([0, 1], np.eye(2))}
    model = ew.Model(family, halflife=np.timedelta64(36, "h"), data_weight=[0.1, 1], anchor=anchor)
    ew.save(model, tmp_path / "model")
    loaded = ew.load(tmp_path / "model")
    assert repr(loaded) == repr(model) and os.listdir(tmp_path) == ["model"]
    equal(loaded.anchor, model.anchor)


def test_damage_is_reported_or_harmless(tmp_path):
    path = tmp_path / "model"
    ew.save(MODEL, path)
    whole, refused = path.read_bytes(), 0
    flipped = (
        whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(0, len(whole), 3)
    )
    for content in (b"", whole[: len(whole) // 2], *flipped):
        path.write_bytes(content)
        try:
            assert repr(ew.load(path)) == repr(MODEL)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > len(whole) / 6


def test_a_newer_file_says_so(tmp_path):
    with zipfile.ZipFile(tmp_path / "new", "w") as archive:
        archive.writestr("ewfast.json", json.dumps({"version": 99}))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        ew.load(tmp_path / "new")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_writer_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "model"
    ew.save(MODEL, path)
    if (child := os.fork()) == 0:
        np.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        try:
            ew.save(ew.Model("gamma", discount=0.1), path)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert repr(ew.load(path)) == repr(MODEL)


def test_a_first_chunk_may_be_all_padding():
    stream = ew.Model("poisson", halflife=np.timedelta64(1, "D")).stream()
    dates = np.array(["NaT", "2026-01-01", "2026-01-04"], "M8[D]")
    stream.update([np.nan], times=dates[:1])
    np.testing.assert_allclose(stream.update([9, 0], times=dates[1:]).mean, [9, 1])
