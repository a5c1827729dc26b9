import numpy as np
import pytest

import streamscale as ss
from benchmarks import registry, report
from benchmarks.__main__ import main
from benchmarks.race import DisagreementError, Entry, Race, Timing, measure

OF_TABLES = ["power", "quantile", "robust", "onehot", "grouped", "preprocessor", "bins", "hash"]
IN_PROCESS = registry.find(
    ["fit-*", "transform", "layer*", "dict-*", "accuracy", "export-*", "batches-*", *OF_TABLES]
)


def giving(results, name="peer", **traits):
    return Entry(name, lambda: results, dict, **traits)


@pytest.mark.parametrize("name", [row.name for row in IN_PROCESS])
def test_results_agree_with_the_peers(name, capsys):
    status = main([name, "--quick"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert "|---|" in printed.out


@pytest.mark.parametrize("name", ["fit-array", "accuracy"])
def test_a_slightly_wrong_variance_fails_the_run(name, monkeypatch, capsys):
    right = ss.StandardScaler.var_.fget
    monkeypatch.setattr(ss.StandardScaler, "var_", property(lambda s: right(s) * (1 + 1e-7)))
    assert main([name, "--quick"]) == 1
    printed = capsys.readouterr()
    assert f"Error: {name}:" in printed.err
    assert "|---|" not in printed.out


@pytest.mark.parametrize(
    "theirs",
    [{"mean": [1, 2.001]}, {"mean": [1, np.nan]}, {"mean": [[1, 2]]}, {"other": [1, 2]}, {}],
)
def test_results_that_differ_or_cannot_be_compared_are_caught(theirs):
    with pytest.raises(DisagreementError, match="peer"):
        measure(Race("work", giving({"mean": [1, 2]}), [giving(theirs)]), 1)


def test_entries_take_turns_after_a_warm_up_and_a_slow_one_runs_once():
    calls = []
    ours, quick, slow = (
        Entry(name, lambda name=name: calls.append(name), None, slow=name == "c") for name in "abc"
    )
    timings = measure(Race("work", ours, [quick, slow]), 2)
    assert "".join(calls) == "abcabab"
    assert [len(timing.seconds) for timing in timings] == [2, 2, 1]


def test_the_ratio_of_medians_is_judged_against_target_and_aim():
    ours = Timing(giving({}), [1, 2, 90])
    peer = Timing(giving({}, must=2, aim=4, slow=True), [6])
    assert list(report.race_lines("row", "work", [ours, peer], quick=False)) == [
        "| row | work | 2.00 s | peer | 6.00 s (timed once) | 3.00x | 2x: met | 4x: **MISSED** |"
    ]


def test_an_unknown_row_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["no-such-row"])
    assert "no row matches 'no-such-row'" in capsys.readouterr().err


def test_a_row_that_yields_cleans_up_after_a_failure(tmp_path):
    def holding(setup):
        with open(setup.folder / "held", "w") as file:
            yield file

    row = registry.Row("holding", holding)
    with pytest.raises(DisagreementError), row.prepared(registry.Setup(tmp_path, True)) as file:
        raise DisagreementError
    assert file.closed
