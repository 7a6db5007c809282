"""Worker processes on loopback: files, studies, checkpoints and lost workers."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import ewfast as ew

from .test_dask import MODEL, counts, same
from .test_dask_tables import sales


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options["local_directory"] = str(tmp_path_factory.mktemp("workers"))
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # spent on a lost worker
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def dying(marker, after):
    """A function whose call number `after` ends its worker's process. The nanny starts another."""

    def count():
        with open(marker, "ab") as file:
            file.write(b".")
            file.flush()
            if file.tell() == after:
                os._exit(1)

    return count


def fragile(y, chunks, marker, after):
    count = dying(marker, after)
    return da.from_array(y, chunks).map_blocks(lambda x: count() or x, meta=np.empty((0, 0)))


def assert_same_study(found, expected):
    assert found.seed == expected.seed and found.estimates.keys() == expected.estimates.keys()
    for name in "estimates", "stderr", "status":
        np.testing.assert_equal(dict(getattr(found, name)), dict(getattr(expected, name)))


def test_from_disk_to_disk(client, tmp_path):
    y, path = counts(), tmp_path / "y.npy"
    np.save(path, np.asfortranarray(y))
    da.from_array(y, (25, 4)).to_zarr(tmp_path / "y.zarr")
    MODEL.smooth(da.from_zarr(tmp_path / "y.zarr")).mean.to_zarr(tmp_path / "mean.zarr")
    same(da.from_zarr(tmp_path / "mean.zarr"), MODEL.smooth(y).mean)

    lazy = ew.chunked.from_npy(path, (25, 4))
    with pytest.raises(ValueError, match="poisson takes"):
        ew.chunked.to_npy(MODEL.smooth(lazy - 1).mean, path)
    np.testing.assert_array_equal(np.load(path), y)
    ew.chunked.to_npy(MODEL.smooth(lazy).mean, path)  # even over its own input
    np.testing.assert_allclose(np.load(path), MODEL.smooth(y).mean, rtol=1e-12)


def test_parquet_is_shuffled_by_id(client, tmp_path):
    table = sales().sort_values("ds", ignore_index=True)
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path / "sales")
    lazy = ew.chunked.from_long(dd.read_parquet(tmp_path / "sales"), absent="zero")
    panel = ew.Panel.from_long(table, absent="zero")
    fit = ew.fit(lazy, "poisson", pool="all")
    fit.model.filter(lazy).to_frame().to_parquet(tmp_path / "out")
    expected = ew.fit(panel, "poisson", pool="all").model.filter(panel).to_frame()
    same(dd.read_parquet(tmp_path / "out"), expected, 1e-6)


def test_a_bad_value_in_chunks_that_the_workers_hold(client):
    y = counts()
    y[47, 8] = -1
    mean = MODEL.filter(da.from_array(y, (20, 3)).persist()).mean
    same(mean[:40], MODEL.filter(y[:40]).mean)
    with pytest.raises(ValueError, match=r"y is -1\.0 at series 8, position 47; poisson takes"):
        mean.compute()


def test_a_lost_worker_changes_no_estimate(client, tmp_path):
    y = counts()
    mean = MODEL.smooth(fragile(y, (10, 5), tmp_path / "reads", 14)).mean
    same(mean, MODEL.smooth(y).mean)
    assert (tmp_path / "reads").stat().st_size > 22  # the reads of an undisturbed run


def test_a_lost_worker_changes_no_pooled_fit(client, tmp_path):
    y = counts()
    client.wait_for_workers(2)
    found = ew.fit(fragile(y, (60, 5), tmp_path / "reads", 13), "poisson", pool="all").compute()
    assert (tmp_path / "reads").stat().st_size > 13
    calm = ew.fit(da.from_array(y, (60, 5)), "poisson", pool="all").compute()
    assert found.to_frame().equals(calm.to_frame())
    np.testing.assert_allclose(found.aic, ew.fit(y, "poisson", pool="all").aic, rtol=1e-8)


def test_a_study_is_the_local_one_even_if_a_worker_is_lost(client, tmp_path):
    study = {"lengths": (30, 50), "replications": 100, "seed": 1}
    assert_same_study(ew.monte_carlo(MODEL, **study, client=client), ew.monte_carlo(MODEL, **study))

    grid = [MODEL, ew.Model("poisson", discount=0.5, data_weight=0.5, anchor=2)]
    far, near = (ew.monte_carlo(grid, 30, 16, seed=1, client=x) for x in (client, None))
    assert far.to_frame().equals(near.to_frame())

    count = dying(tmp_path / "draws", 9)
    study |= {"family": "poisson", "truth": {"anchor": 2}}

    def noise(n_steps, n_series, rng):
        count()
        assert ew.get_num_threads() == 1
        return rng.poisson(2, (n_steps, n_series))

    found = ew.monte_carlo(noise, **study, client=client)
    assert (tmp_path / "draws").stat().st_size > 26
    assert_same_study(found, ew.monte_carlo(lambda n, k, rng: rng.poisson(2, (n, k)), **study))


def test_an_interrupted_study_resumes(client, tmp_path):
    folder, stop, log = tmp_path / "study", tmp_path / "stop", tmp_path / "draws"
    count = dying(log, 0)

    def noise(n_steps, n_series, rng):
        count()
        if n_steps == 50 and stop.exists():
            raise RuntimeError("the power went")
        return rng.poisson(2, (n_steps, n_series))

    study = {"lengths": (30, 50), "replications": 40, "family": "poisson", "truth": {"anchor": 2}}
    ew.set_num_threads(1)
    stop.touch()
    with pytest.raises(RuntimeError, match="power"):
        ew.monte_carlo(noise, **study, checkpoint=folder)
    assert len(list(folder.glob("block-*"))) == 5
    stop.unlink(), log.unlink()
    found = ew.monte_carlo(noise, **study, checkpoint=folder, client=client)
    assert log.stat().st_size == 5 + 1  # the blocks that were left, and one to know the function by
    expected = ew.monte_carlo(noise, **study, seed=found.seed)
    assert_same_study(found, expected)
    assert_same_study(ew.monte_carlo(noise, **study, checkpoint=folder), expected)
    with pytest.raises(ValueError, match="another setting of model"):
        ew.monte_carlo(lambda n, k, rng: rng.poisson(3, (n, k)), **study, checkpoint=folder)


def test_a_checkpoint_of_other_settings_is_refused(tmp_path):
    study = {"model": MODEL, "lengths": 30, "replications": 16, "seed": 1, "checkpoint": tmp_path}
    ew.monte_carlo(**study)
    for name, value in {
        "model": ew.Model("poisson", discount=0.91, data_weight=0.7, anchor=3.0),
        "lengths": 31,
        "replications": 17,
        "seed": 2,
        "methods": "joint",
        "family": "negative_binomial",
        "fixed": {"halflife": 3},
        "truth": {"anchor": 1},
        "exposure": 2,
    }.items():
        with pytest.raises(ValueError, match=f"another setting of {name}"):
            ew.monte_carlo(**study | {name: value})
    (tmp_path / "block-30-8.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(ValueError, match=r"block-30-8\.npz is damaged"):
        ew.monte_carlo(**study)
    (tmp_path / "study.json").unlink()
    with pytest.raises(ValueError, match="missing"):
        ew.monte_carlo(**study)


def test_what_is_not_a_client_is_refused(client, monkeypatch):
    monkeypatch.setattr("ewfast.gpu.require", lambda: None)
    with pytest.raises(TypeError, match=r"must be a distributed\.Client"):
        ew.monte_carlo(MODEL, 30, client="a cluster")
    with pytest.raises(ValueError, match="client or device"):
        ew.monte_carlo(MODEL, 30, client=client, device="cuda")
