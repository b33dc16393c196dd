"""The cmocka programs of tests/unit, as built normally and under ASan and UBSan."""

import subprocess

import pytest

from harness.paths import BUILD, ROOT, SANITIZED_BUILD

UNITS = sorted(path.stem for path in (ROOT / "tests/unit").glob("test_*.c"))


@pytest.mark.parametrize("directory", [BUILD, SANITIZED_BUILD], ids=["plain", "sanitized"])
@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit, directory):
    assert subprocess.run([directory / "tests" / unit], check=False).returncode == 0
