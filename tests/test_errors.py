"""Bad input gets an error that names the argument, the series and the position."""

import numpy as np
import pandas as pd
import pytest

import ewfast as ew

MODEL = ew.Model("poisson", discount=0.5)
ONES = np.ones((5, 3))


@pytest.mark.parametrize(
    "family, parameters, message",
    [
        ("poisson", {"discount": 1.5}, "discount must be above 0 and at most 1, but is 1.5"),
        ("poisson", {"discount": np.nan}, "discount"),
        ("poisson", {"discount": [0.5, 0]}, "discount .* at index 1"),
        ("poisson", {}, "give discount or halflife"),
        ("poisson", {"discount": 0.5, "halflife": 2}, "not both"),
        ("poisson", {"halflife": -1}, "halflife"),
        ("poisson", {"halflife": np.timedelta64(0, "D")}, "halflife"),
        ("poisson", {"discount": 0.5, "data_weight": 0.5}, "needs an anchor"),
        ("poisson", {"discount": 0.5, "anchor": 1}, "needs a data_weight"),
        ("poisson", {"discount": 0.5, "data_weight": 2, "anchor": 1}, "data_weight"),
        ("poisson", {"discount": 0.5, "data_weight": 0.5, "anchor": -1}, "anchor"),
        ("poisson", {"discount": [0.5] * 2, "data_weight": [1] * 3}, "different numbers"),
        ("bernoulli", {"discount": 0.5, "data_weight": 0.5, "anchor": 2}, "anchor"),
        ("gaussian", {"discount": 0.5, "data_weight": 0.5, "anchor": 2}, "2 values"),
        ("gaussian", {"discount": 0.5, "data_weight": 0.5, "anchor": (0, -1)}, "anchor"),
        ("beta", {"discount": 0.5, "data_weight": 0.5, "anchor": (2, 5)}, r"Beta\(\).anchor"),
        ("multinomial", {"discount": 0.5, "data_weight": 0.5, "anchor": [0.5, 0.6]}, "sum to 1"),
        ("poison", {"discount": 0.5}, "family must be one of"),
    ],
)
def test_impossible_parameters(family, parameters, message):
    with pytest.raises(ValueError, match=message):
        ew.Model(family, **parameters)


@pytest.mark.parametrize("method", ["filter", "predict", "smooth", "score", "forecast"])
@pytest.mark.parametrize("value", [np.inf, -np.inf, -1.0])
@pytest.mark.parametrize(
    "shape, place", [((4,), (1,)), ((300, 2001), (299, 1500)), ((40_000, 2), (31_234, 1))]
)
def test_a_bad_value_is_located(method, value, shape, place):
    y = np.full(shape, 2.0)
    y[place] = value
    series = place[1] if len(place) > 1 else 0
    with pytest.raises(ValueError, match=f"y is {value} at series {series}, position {place[0]};"):
        getattr(MODEL, method)(y)


def test_steps_that_no_prediction_uses_are_checked_too():
    with pytest.raises(ValueError, match="series 0, position 3"):
        MODEL.predict([1, 1, 1, -1], steps=3)


def with_cell(value):
    array = ONES.copy()
    array[3, 2] = value
    return array


@pytest.mark.parametrize(
    "options, message",
    [
        ({"exposure": with_cell(-1)}, "exposure is -1.0 at series 2, position 3"),
        ({"exposure": with_cell(np.nan)}, "exposure is nan at series 2, position 3"),
        ({"exposure": with_cell(0)}, "series 2, position 3; exposure is 0"),
        ({"weights": with_cell(np.inf)}, "weights is inf at series 2, position 3"),
        ({"times": with_cell(0)}, "times is 0.0 at series 2, position 3"),
        ({"times": with_cell(np.nan)}, "times is nan at series 2, position 3"),
        ({"times": np.arange(5).astype("M8[ns]")}, "give halflife as a duration"),
        ({"exposure": 1, "weights": 1}, "not both"),
        ({"weights": np.ones(4)}, r"weights has shape \(4,\)"),
        ({"axis": 2}, "axis"),
        ({"out": np.empty((3, 5))}, "out has shape"),
        ({"out": ONES}, "out overlaps y"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.filter(ONES, **options)


@pytest.mark.parametrize(
    "y, options",
    [
        (["a"], {}),
        ([1j], {}),
        ([1, "2", None], {}),
        (ONES, {"alpha": 1}),
        (ONES, {"out": ONES.astype("f4")}),
    ],
)
def test_wrong_types(y, options):
    with pytest.raises(TypeError):
        MODEL.filter(y, **options)


def test_options_are_honoured_or_refused():
    with pytest.raises(ValueError, match="takes no exposure"):
        ew.Model("gaussian", discount=0.5).filter(ONES, exposure=2)
    with pytest.raises(ValueError, match="needs its number of trials"):
        ew.Model("binomial", discount=0.5).filter(ONES)
    with pytest.raises(ValueError, match="needs times"):
        ew.Model("poisson", halflife=np.timedelta64(1, "D")).filter(ONES)
    with pytest.raises(ValueError, match="per step or per series"):
        MODEL.filter(np.ones((3, 3)), exposure=[1, 2, 3])
    with pytest.raises(ValueError, match=r"discount is given for series of shape \(2,\)"):
        ew.Model("poisson", discount=[0.5, 0.6]).filter(ONES)
    with pytest.raises(ValueError, match="needs the family's r"):
        ew.Model("negative_binomial", discount=0.5).score(ONES)
    with pytest.raises(ValueError, match="no integrated form"):
        ew.Model("gamma", discount=0.5).score(ONES, integrated=True)


def test_labels_are_never_dropped_silently():
    by_label = pd.Series({"b": 1.0, "a": 2.0})
    for call in (ew.NegativeBinomial, lambda rate: ew.Poisson().anchor(rate=rate)):
        with pytest.raises(TypeError, match="lose its labels"):
            call(by_label)


def test_a_result_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="GB"):
        MODEL.filter(np.broadcast_to(1.0, (10**7, 10**7)))
    with pytest.raises(MemoryError, match="GB"):
        ew.Model("poisson", discount=0.5, data_weight=0.5, anchor=1).simulate(10**7, 10**7)


def test_months_and_days_do_not_mix():
    model = ew.Model("poisson", halflife=np.timedelta64(1, "M"))
    with pytest.raises(ValueError, match="give durations in days"):
        model.filter([1, 2], times=np.arange(2).astype("M8[D]"))


def test_wrong_names_and_flags_are_explained():
    with pytest.raises(TypeError, match=r"gamma has the parameters \['shape', 'rate'\]"):
        ew.Model("gamma", discount=0.5, data_weight=0.5, anchor={"shape": 1, "scale": 2})
    with pytest.raises(TypeError, match="cumulative must be True or False"):
        ew.Model("poisson", discount=0.5).forecast([1, 2], cumulative="no")
