import pickle
from dataclasses import replace

import pytest

import mcore
from mcore import CHIPS, Chip
from mcore.chip import name_chips


@pytest.mark.parametrize(
    ("name", "cubes", "mhz", "l2_mib", "gm_gib"),
    [
        ("Ascend910B2C", 24, 1800, 192, 64),
        ("Ascend910B4-1", 20, 1500, 168, 32),
        ("Ascend910_9372", 20, 1800, 192, 64),
        ("Ascend950PR_957d", 28, 1650, 96, 96),
        ("Ascend950DT_9588", 32, 1650, 112, 56),
        ("Ascend950DT_95A1", 36, 1800, 128, 144),
    ],
)
def test_a_chip_has_the_figures_of_its_platform_file(name, cubes, mhz, l2_mib, gm_gib):
    chip = CHIPS[name]
    assert (chip.cube_cores, chip.vector_cores, chip.clock_mhz) == (cubes, 2 * cubes, mhz)
    assert (chip.l2_bytes, chip.gm_bytes) == (l2_mib << 20, gm_gib << 30)
    assert chip.arch == (3510 if "950" in name else 2201)


def test_every_chip_is_found_however_its_name_is_typed():
    for name, chip in CHIPS.items():
        for typed in name, name.upper(), f" {name[6:].lower()} ", name.replace("-", "_"):
            assert Chip.of(typed) is chip


@pytest.mark.parametrize(
    ("names", "first"),
    [
        ("910B,ascend910b,A2,Atlas A2", "Ascend910B1"),
        ("ascend910_93,a3,910C", "Ascend910_9391"),
        ("950,ascend950,950PR,A5,ascend910_95", "Ascend950PR_9599"),
    ],
)
def test_a_family_stands_for_its_first_chip(names, first):
    assert {Chip.of(name).name for name in names.split(",")} == {first}


@pytest.mark.parametrize("name", ["Ascend310P3", "ascend310p", "310B1", "Ascend910A", "910ProB"])
def test_other_generations_are_refused_with_the_reason(name):
    with pytest.raises(ValueError, match=f"{name} is not emulated: .* other instructions"):
        mcore.Device(name)


def test_an_operator_that_names_a_family_runs_on_all_of_it():
    from kernels.transpose import OPERATOR

    operator = replace(OPERATOR, chips=("Ascend910B3", "910B", "950DT"))
    assert operator.chips[0] == "Ascend910B3" and name_chips(operator.chips) == "910B, 950DT"
    assert operator.runs_on(CHIPS["Ascend910B4"]) and not operator.runs_on(Chip.of("A3"))


def test_a_generation_is_one_record_in_every_process():
    arch = Chip(arch=3510).arch
    assert arch.nd_dma and pickle.loads(pickle.dumps(arch)) is arch
    with pytest.raises(ValueError, match="2201 or 3510, not 2002"):
        Chip(arch=2002)
