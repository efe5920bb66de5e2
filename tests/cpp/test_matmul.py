from pathlib import Path

import numpy as np
import pytest

from launcher.__main__ import main


def run(kernel, directory, capfd):
    source = Path(__file__).with_name("matmul.asc")
    return main(["run", str(source), "--cwd", str(directory), "--", kernel]), *capfd.readouterr()


def ramp(rows, columns, period):
    return np.arange(rows * columns).reshape(rows, columns) % period - period // 2


@pytest.mark.parametrize(
    ("kernel", "times"), [("twice", 2), ("ahead", 1), ("fixed", 1), ("dual", 1)]
)
def test_a_product_with_the_tilers_tiling(kernel, times, tmp_path, capfd):
    status, out, err = run(kernel, tmp_path, capfd)
    assert (status, out) == (0, "3 3 1 16 32\n") and "warning[" not in err, err
    assert "must give sizes above 0" in err and "are not multiples of" in err
    product = ramp(96, 64, 7) @ ramp(64, 80, 11) + ramp(1, 80, 13)
    assert (np.fromfile(tmp_path / "c.bin", "f4").reshape(96, 80) == times * product).all()


@pytest.mark.parametrize(
    ("kernel", "name"), [("callback", "MatmulCallBackFunc"), ("policy", "policy")]
)
def test_the_kernels_own_code_inside_the_library_is_refused(kernel, name, tmp_path, capfd):
    status, _, err = run(kernel, tmp_path, capfd)
    assert status == 1 and f"error[unsupported]: Matmul with a {name}" in err
    assert "--bare" in err and "matmul.asc:" in err
