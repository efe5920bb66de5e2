import math
from pathlib import Path

import numpy as np

from launcher.__main__ import main
from mcore.asc.adv import tilers
from mcore.cpp.bindings import tilers as bindings
from mcore.cpp.bindings.spelling import tiler_names


def test_routines_and_their_tilers_in_one_program(tmp_path, capfd):
    status = main(["run", str(Path(__file__).with_name("routines.asc")), "--cwd", str(tmp_path)])
    out, err = capfd.readouterr()
    assert status == 0, err
    assert out == "6144 768 544\n3 4 1 0\n" and "warning[" not in err
    assert "GetRmsNormTilingInfo cannot take its arguments: the buffer is below" in err
    x = (2 * np.sin(np.arange(512))).astype("f4").astype(float).reshape(8, 64)
    powers = np.exp(x - x.max(1, keepdims=True))
    softmax, centred = powers / powers.sum(1, keepdims=True), x - x.mean(1, keepdims=True)
    expected = [
        x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        np.vectorize(math.erf)(x),
        np.exp(x),
        *(x.sum(1), x.max(0), x[:, :60].sum(1), x.mean(1)),
        *(softmax, softmax, powers),
        centred / np.sqrt(x.var(1, keepdims=True) + 0.25) * x[0] + x[1],
        x / np.sqrt((x * x).mean(1, keepdims=True) + 0.25) * x[0],
        -np.sort(-x)[:, :8],
        ((x.astype("f2") * 16 + 1).round() - 1) / 16,
        3 * x[[0] * 8],
        x[0, :8].repeat(64),
    ]
    results = np.fromfile(tmp_path / "results.bin", "f4").reshape(-1, 512)
    for row, (result, values) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_allclose(result[: values.size], values.ravel(), 0, 4e-6, err_msg=str(row))


def test_every_tiler_is_declared_and_every_struct_is_whole_words():
    text = bindings.headers()["mcore/generated/tilers.h"]
    assert all(f" {tiler_names(name)[0]}(" in text for name in tilers.functions())
    assert all(not len(kind().pack()) % 8 for kind in bindings.STRUCTS)


def test_a_reduction_pattern_that_no_tiler_takes_can_be_named():
    from mcore.cpp.bindings import tilers

    assert "ReducePattern { AR, RA, R, ARA, ARAR," in "".join(tilers.headers().values())
    answer = tilers.answer("get_reduce_sum_max_min_tmp_size 1 64 0 2 1 0")
    assert answer.startswith("!") and answer.endswith("it takes AR and RA, not R")
