import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_from_any_folder(example, tmp_path):
    if "import torch" in example.read_text(encoding="utf-8"):
        pytest.importorskip("torch", reason="the extra torch is not installed")
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert "Warning" not in result.stderr
