"""Every transformer under test, with an oracle from scikit-learn or pandas.

A new one needs one entry in `KINDS` to come under the contract.
"""

import copy
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.base
from sklearn import preprocessing

import streamscale as ss

TEXTS, NUMBERS = ["town", "plan"], ["income", "heat"]


def table(rows=60, seed=0, gaps=0.1):
    """Return a frame of a key, two texts and two numbers, in which any cell may be missing."""
    random = np.random.default_rng(seed)
    machine = random.choice(["m1", "m2", "m3"], rows, p=[0.6, 0.3, 0.1])
    frame = pd.DataFrame(
        {
            "town": random.choice(["Graz", "Linz", "Wels", "Zell"], rows, p=[0.5, 0.3, 0.15, 0.05]),
            "income": random.lognormal(8, 1, rows).round(),
            "machine": machine,
            "plan": random.choice(["free", "gold"], rows),
            "heat": random.normal(size=rows) + 50 * (machine == "m2"),
        }
    )
    # The first row is whole, so that every column has a value.
    return frame.mask((random.random(frame.shape) < gaps) & (np.arange(rows) > 0)[:, None])


def one_hot(learned, rows):
    name = learned.name
    learned, rows = (column.fillna("~").to_frame() for column in (learned, rows))  # It sorts last.
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(learned)
    names = [f"{name}={label}".replace("~", "(missing)") for label in encoder.categories_[0]]
    return pd.DataFrame(encoder.transform(rows), rows.index, names)


def ordinal(learned, rows):
    counts = learned.value_counts()
    order = sorted(counts.index, key=lambda label: (-counts[label], label))
    codes = rows.astype(object).map({label: code for code, label in enumerate(order, 2)})
    return codes.fillna(1).where(rows.notna(), 0).astype(np.int64)


def standard(learned, rows):
    return (rows - learned.mean()) / (learned.std(ddof=0) or 1)


def robust(learned, rows):
    return (rows - learned.median()) / ((learned.quantile(0.75) - learned.quantile(0.25)) or 1)


def min_max(learned, rows):
    return (rows - learned.min()) / ((learned.max() - learned.min()) or 1)


def mean_normalized(learned, rows):
    return (rows - learned.mean()) / ((learned.max() - learned.min()) or 1)


def max_abs(learned, rows):
    return rows / (learned.abs().max() or 1)


def rank(learned, rows):
    """Ties get their middle rank, and between two values the rank rises evenly."""
    ordered = np.sort(learned.dropna())
    inside, last = rows.clip(ordered[0], ordered[-1]), max(len(ordered) - 1, 1)
    first_tie, after_ties = (np.searchsorted(ordered, inside, side) for side in ("left", "right"))
    below, above = ordered[(first_tie - 1).clip(0)], ordered[first_tie.clip(max=len(ordered) - 1)]
    between = first_tie - 1 + (inside - below) / np.where(above > below, above - below, 1)
    ranks = between.where(first_tie == after_ties, (first_tie + after_ties - 1) / 2) / last
    return ranks.mask(rows >= ordered[-1], 1.0).mask(rows <= ordered[0], 0.0).mask(rows.isna())


def power(learned, rows):
    """Its own tests compare such a fit of one whole column with scikit-learn's."""
    return ss.PowerTransformer().fit(learned.to_frame()).transform(rows.to_frame())[rows.name]


def last_five(learned, rows):
    window = learned.iloc[-5:]
    return standard(window, rows) if window.count() else None


def clipped(learned, rows):
    lower, upper = learned.quantile([0.1, 0.9])
    return rows if lower == upper else rows.clip(lower, upper)


def logarithm(learned, rows):
    return np.sign(rows) * np.log1p(rows.abs())


def in_two_bins(learned, rows):
    """Its own tests have the ties, which more bins would make likely here."""
    known, median = learned.dropna(), learned.median()
    if median == known.min():
        median = (median + known[known > median].min()) / 2
    return (rows >= median).astype(float).mask(rows.isna())


def date_parts(learned, rows):
    times = pd.to_datetime(rows, unit="s").dt
    parts = {
        "month": times.month,
        "weekday": times.day_of_week,
        "hour": times.hour,
        "seconds": rows,
    }
    return pd.DataFrame(parts).add_prefix(f"{rows.name}.")


def nothing(learned, rows):
    return pd.DataFrame(index=rows.index)


def crossed(learned, rows):
    return (rows["town"].fillna("") + "*" + rows["plan"].fillna("")).rename("town*plan")


def hashed(learned, rows):
    counts = np.zeros((len(rows), 5))
    for name in TEXTS:
        for row, label in enumerate(rows[name]):
            if isinstance(label, str):
                mixed = (zlib.crc32(name.encode()) ^ zlib.crc32(label.encode())) * 2654435761
                counts[row, mixed % 2**32 * 5 // 2**32] += 1
    return pd.DataFrame(counts, rows.index).add_prefix("#")


def in_turn(*formulas):
    """Each formula learns what the one before it made of the learned rows."""

    def apply(learned, rows):
        for formula in formulas:
            learned, rows = formula(learned, learned), formula(learned, rows)
        return rows

    return apply


def each(formula):
    return lambda learned, rows, name: formula(learned[name], rows[name])


def by_machine(formula):
    def scale(learned, rows, name):
        groups = dict(iter(learned[name].groupby(learned["machine"].fillna("~"))))
        result = rows[name].copy()
        for key, values in rows[name].groupby(rows["machine"].fillna("~")):
            own = groups.get(key)
            scaled = formula(own, values) if own is not None and own.count() else None
            result[values.index] = formula(learned[name], values) if scaled is None else scaled
        return result

    return scale


@dataclass(frozen=True)
class Kind:
    make: Callable
    oracles: dict  # For each column that does not pass through, a function that gives its output.
    mergeable: bool = True
    is_mixed: bool = True  # If not, it reads nothing but numbers.
    added: Callable | None = None  # It gives the columns that come after all others.
    learns: bool = True
    streams: bool = True  # If not, it must see all rows more than once.
    has_inverse: bool = True
    is_exported: bool = True  # If not, only some targets have it.

    def __repr__(self):
        return " ".join(repr(self.make()).split())

    def expected(self, learned, rows):
        """Return what the frame `rows` becomes after learning the frame `learned`."""
        oracles = self.oracles
        parts = [oracles[n](learned, rows, n) if n in oracles else rows[n] for n in rows]
        return pd.concat(parts + ([self.added(learned, rows)] if self.added else []), axis=1)


def grouped(scaler):
    return lambda: ss.GroupedScaler(scaler(), by="machine", columns=NUMBERS)


def scaler(make, formula):
    oracles = dict.fromkeys(NUMBERS, each(formula))
    return Kind(lambda: make(columns=NUMBERS), oracles, is_mixed=False)


KINDS = [
    scaler(ss.StandardScaler, standard),
    scaler(ss.MinMaxScaler, min_max),
    scaler(ss.MeanNormalizer, mean_normalized),
    scaler(ss.MaxAbsScaler, max_abs),
    scaler(ss.RobustScaler, robust),
    scaler(ss.QuantileTransformer, rank),
    scaler(ss.PowerTransformer, power),
    Kind(lambda: ss.OneHotEncoder(columns=TEXTS), dict.fromkeys(TEXTS, each(one_hot))),
    Kind(lambda: ss.OrdinalEncoder(columns=TEXTS), dict.fromkeys(TEXTS, each(ordinal))),
    Kind(grouped(ss.StandardScaler), dict.fromkeys(NUMBERS, by_machine(standard))),
    Kind(grouped(ss.RobustScaler), dict.fromkeys(NUMBERS, by_machine(robust))),
    Kind(
        grouped(lambda: ss.StandardScaler(window_size=5)),
        dict.fromkeys(NUMBERS, by_machine(last_five)),
        mergeable=False,
    ),
    Kind(
        lambda: ss.Clipper(quantile_range=(10, 90), columns=NUMBERS),
        dict.fromkeys(NUMBERS, each(clipped)),
        has_inverse=False,
    ),
    Kind(
        lambda: ss.LogTransformer(columns=NUMBERS),
        dict.fromkeys(NUMBERS, each(logarithm)),
        learns=False,
    ),
    Kind(
        lambda: ss.KBinsDiscretizer(n_bins=2, columns=["heat"]),
        {"heat": each(in_two_bins)},
        has_inverse=False,
    ),
    Kind(
        lambda: ss.DatetimeEncoder(date_format="epoch_s", columns=["income"]),
        {"income": each(date_parts)},
        learns=False,
        has_inverse=False,
    ),
    Kind(
        lambda: ss.Cross(columns=TEXTS),
        dict.fromkeys(TEXTS, each(lambda learned, rows: rows)),
        added=crossed,
        is_exported=False,
        learns=False,
        has_inverse=False,
    ),
    Kind(
        lambda: ss.FeatureHasher(n_features=5, columns=TEXTS),
        dict.fromkeys(TEXTS, each(nothing)),
        added=hashed,
        is_exported=False,
        learns=False,
        has_inverse=False,
    ),
    Kind(
        lambda: ss.Chain([ss.LogTransformer(), ss.StandardScaler()], columns=NUMBERS),
        dict.fromkeys(NUMBERS, each(in_turn(logarithm, standard))),
    ),
    Kind(
        lambda: ss.Chain(
            [ss.Clipper(quantile_range=(10, 90)), ss.LogTransformer(), ss.MinMaxScaler()],
            columns=NUMBERS,
        ),
        dict.fromkeys(NUMBERS, each(in_turn(clipped, logarithm, min_max))),
        mergeable=False,
        streams=False,
        has_inverse=False,
    ),
    Kind(
        lambda: ss.Preprocessor(
            [
                ss.Cross(columns=TEXTS),
                ss.Chain([ss.LogTransformer(), ss.StandardScaler()], columns=["income"]),
            ]
        ),
        dict.fromkeys([*TEXTS, "machine"], each(one_hot))
        | {"income": each(in_turn(logarithm, standard)), "heat": each(standard)},
        added=in_turn(crossed, one_hot),
        has_inverse=False,
    ),
    Kind(
        ss.Preprocessor,
        dict.fromkeys([*TEXTS, "machine"], each(one_hot)) | dict.fromkeys(NUMBERS, each(standard)),
    ),
    Kind(
        lambda: ss.Preprocessor(
            [ss.RobustScaler(columns=["income"]), ss.OrdinalEncoder(columns=["plan"])],
            numeric=ss.GroupedScaler(by="machine"),
        ),
        {
            "town": each(one_hot),
            "income": each(robust),
            "plan": each(ordinal),
            "heat": by_machine(standard),
        },
    ),
]


def through_a_file(scaler, folder):
    scaler.save(folder / "scaler.json")
    return ss.load(folder / "scaler.json")


CONTAINERS = {
    "pandas": (lambda frame: frame, lambda frame: frame),
    "categorical": (lambda frame: frame.astype(dict.fromkeys(TEXTS, "category")), pd.DataFrame),
    "objects": (lambda frame: frame.astype(dict.fromkeys(TEXTS, object)), pd.DataFrame),
    "polars": (pl.from_pandas, pl.DataFrame.to_pandas),
    "arrow": (lambda frame: pa.table(pl.from_pandas(frame)), pa.Table.to_pandas),
    "dicts": (lambda frame: frame.to_dict("records"), pd.DataFrame),
}
COPIES = {
    "file": through_a_file,
    "dict": lambda scaler, _: ss.from_dict(scaler.to_dict()),
    "pickle": lambda scaler, _: pickle.loads(pickle.dumps(scaler)),
    "deepcopy": lambda scaler, _: copy.deepcopy(scaler),
}
CLONES = {
    "river": lambda scaler, _: scaler.clone(),
    "sklearn": lambda scaler, _: sklearn.base.clone(scaler),
}


def transformed(transformer, X):
    """Return what `transform` does, but never as a sparse matrix."""
    is_sparse = isinstance(transformer, ss.FeatureHasher)
    return transformer.transform_many(X) if is_sparse else transformer.transform(X)


def for_kinds(**traits):
    kinds = [kind for kind in KINDS if all(getattr(kind, key) == traits[key] for key in traits)]
    return pytest.mark.parametrize("kind", kinds, ids=repr)


def assert_same(result, expected):
    """Compare two frames cell by cell, whatever types hold their numbers and gaps."""
    if hashes := [name for name in expected if str(name).startswith("#")]:  # Dicts have no zeros.
        result = result.assign(**{n: result[n].fillna(0) if n in result else 0 for n in hashes})
        result = result[[name for name in result if name not in hashes] + hashes]
    assert list(result) == list(expected)
    for name in expected:
        ours, theirs = result[name], expected[name]
        if pd.api.types.is_numeric_dtype(theirs):
            np.testing.assert_allclose(ours.astype(float), theirs, 1e-11, 1e-11, err_msg=name)
        else:
            assert [*ours.astype(object).fillna("~")] == [*theirs.astype(object).fillna("~")]
