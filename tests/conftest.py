import hashlib
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]

# numba's cache notices an edit only in a kernel's own file, not in the helpers that it inlines.
_sources = [path.read_bytes() for path in sorted((ROOT / "streamscale").rglob("*.py"))]
_inlined = [text for text in _sources if b"helper" in text or b"intrinsic" in text]
_digest = hashlib.sha256(b"".join(_inlined)).hexdigest()
os.environ.setdefault("NUMBA_CACHE_DIR", f"{tempfile.gettempdir()}/streamscale-{_digest[:12]}")

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_common)
settings.register_profile("thorough", max_examples=1000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def cancer_csv():
    return ROOT / "examples" / "data" / "breast_cancer.csv"
