import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.inputs.memory import peak_bytes
from tests.models.reference import assert_same_weights, problem
from tests.scalers.kinds import for_kinds

ROWS, LABELS = problem(60, 9)
ROWS[np.random.default_rng(1).random(ROWS.shape) < 0.7] = 0.0
ROWS[:, 0], ROWS[:, 1], ROWS[3, 2] = 0.0, 1e15 + LABELS, np.nan
FORMATS = ["csr_array", "csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array"]


@for_kinds(sparse=True)
def test_the_zeros_that_are_not_stored_count(kind):
    scaler = kind.make().fit(sparse.csr_array([[0], [0], [0], [4]]))
    assert (scaler.mean_[0], scaler.var_[0], scaler.data_min_[0]) == (1, 3, 0)


@for_kinds(sparse=True)
@pytest.mark.parametrize("name", FORMATS)
def test_a_sparse_matrix_scales_as_its_dense_form_and_stays_sparse(kind, name):
    matrix = getattr(sparse, name)(ROWS)
    scaler = kind.make().fit(matrix)
    result = scaler.transform(matrix)
    assert (type(result), result.nnz) == (type(matrix), matrix.nnz)
    assert_allclose(result.toarray(), kind.expected(ROWS, ROWS), rtol=1e-13)
    assert_allclose(scaler.inverse_transform(result).toarray(), ROWS, rtol=1e-15)
    assert_array_equal(matrix.toarray(), ROWS)


@for_kinds(sparse=True)
@pytest.mark.parametrize("weights", [np.ones(60), np.resize([1, 0, 2.5], 60)], ids=["even", "not"])
def test_sparse_chunks_dense_chunks_and_merges_are_exact_together(kind, weights):
    def learn(scaler, part, convert=sparse.csr_array):
        return scaler.partial_fit(convert(ROWS[part]), sample_weight=weights[part])

    first = learn(learn(kind.make(), np.s_[:20]), np.s_[20:30], np.array)
    assert_exact(first.merge(learn(kind.make(), np.s_[30:])), columns_of(ROWS, weights))


@for_kinds(sparse=True)
def test_repeated_entries_add_up_and_the_input_keeps_them(kind):
    matrix = sparse.csr_array(([1.0, 5.0, 2.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    assert_exact(kind.make().fit(matrix), columns_of([[5, 3], [0, 0]]))
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 5, 2], [1, 0, 1])


@for_kinds(sparse=True)
def test_float32_stays_float32_and_integers_become_float64(kind):
    for given, expected in (("float32", "float32"), ("uint8", "float64")):
        assert kind.make().fit_transform(sparse.eye_array(3, dtype=given)).dtype == expected


@for_kinds(sparse=True)
def test_infinity_is_refused_with_its_place(kind):
    scaler = kind.make().fit(sparse.eye_array(3))
    before = scaler.to_dict()
    for use in (scaler.partial_fit, scaler.transform):
        with pytest.raises(ss.DataError, match="column 2, row 1"):
            use(sparse.csr_array([[1, 0, 0], [0, 0, np.inf]]))
    assert scaler.to_dict() == before


@for_kinds(sparse=True)
def test_a_value_in_a_column_that_never_had_one_is_refused(kind):
    scaler = kind.make().fit(sparse.csr_array([[1, np.nan]]))
    with pytest.raises(ss.DataError, match=r"column 1, row 1.*learned no value"):
        scaler.transform(sparse.csr_array([[1, np.nan], [0, 4]]))


@for_kinds(sparse=False, forgets=False)
def test_a_scaler_that_would_fill_the_matrix_refuses_it(kind):
    scaler = kind.make().fit(ROWS)
    for use in (scaler.fit, scaler.partial_fit, scaler.transform, scaler.inverse_transform):
        with pytest.raises(ss.DataError, match=r"dense.*MaxAbsScaler"):
            use(sparse.csr_array(ROWS))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        ss.SingleLayer(epochs=9),
        ss.SingleLayer(l2=0.1, epochs=9),
        ss.ScaledClassifier(ss.MaxAbsScaler(), ss.SingleLayer(epochs=9)),
    ],
    ids=repr,
)
def test_sgd_learns_the_same_from_sparse_rows(model, method):
    rows = ROWS[:, 2:]
    if isinstance(model, ss.ScaledClassifier):  # Only in dense rows would it impute.
        rows = np.nan_to_num(rows)
    matrix = sparse.csr_array(rows)
    thin, dense = (getattr(model.clone(), method)(data, LABELS) for data in (matrix, rows))
    assert_same_weights(thin, dense)
    assert_array_equal(thin.predict_proba(matrix), dense.predict_proba(rows))


@pytest.mark.parametrize(
    "work",
    [
        ss.MaxAbsScaler().fit_transform,
        ss.StandardScaler(with_mean=False).fit_transform,
        lambda X: ss.SingleLayer().fit(X, np.arange(X.shape[0]) % 2).predict(X),
    ],
    ids=["maxabs", "standard", "layer"],
)
def test_memory_follows_the_stored_values(work):
    diagonal = sparse.eye_array(100_000, format="csr")  # 80 GB if it were dense.
    assert peak_bytes(work, diagonal) < 100e6


def test_a_bad_value_is_found_without_making_the_matrix_dense():
    matrix = sparse.eye_array(4_000, 50_000, format="csr")
    matrix.data[-1] = np.inf

    def refused(rows):
        with pytest.raises(ss.DataError, match=r"column 3999, row 3999.*infinity"):
            ss.MaxAbsScaler().fit(rows)

    assert peak_bytes(refused, matrix) < 20e6  # Just 64 dense rows would take 26 MB.
