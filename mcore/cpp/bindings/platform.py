"""A chip in the words of the toolkit's platform files, for include/mcore/host/platform.h."""

from mcore.chip import BLOCK, Chip, chips_named

_CUBE_TYPES = "s32s8s8,f16f16f16,f32f16f16,s8,f162f32,h322f32,f32f32f32,f322f32"


def family(chip: Chip) -> str:
    """Such as "910B". A chip under a name of the user's belongs to its generation's first."""
    names = (name for name in ("910B", "910_93", "950") if chips_named(name)[0].arch == chip.arch)
    return next((name for name in names if chip.name.startswith(f"Ascend{name}")), chip.arch.name)


def platform_entries(chip: Chip) -> str:
    arch = chip.arch
    sections: dict[str, dict[str, object]] = {
        "version": {
            "SoC_version": chip.name,
            "Short_SoC_version": f"Ascend{family(chip)}",
            "NpuArch": arch.number,
        },
        "SoCInfo": {
            "ai_core_cnt": chip.cube_cores,
            "cube_core_cnt": chip.cube_cores,
            "vector_core_cnt": chip.vector_cores,
            "memory_size": chip.gm_bytes,
            "l2_size": chip.l2_bytes,
            "core_type_list": "CubeCore,VectorCore",
            "cube_vector_combine": "split",
            "support_bf16": 1,
        },
        "AICoreSpec": {
            "cube_freq": chip.clock_mhz,
            "l0_a_size": chip.l0a_bytes,
            "l0_b_size": chip.l0b_bytes,
            "l0_c_size": chip.l0c_bytes,
            "l1_size": chip.l1_bytes,
            "ub_size": chip.ub_bytes,
            "ubblock_size": BLOCK,
            "bt_size": chip.bt_bytes,
            "fb0_size": 4096 if arch.fixpipe_v2 else 2048,
            **({"vector_reg_width": 256} if arch.register_vectors else {}),
        },
        "AICoreMemoryRates": {"ddr_rate": arch.ddr_rate, "l2_rate": arch.l2_rate},
        "AICoreintrinsicDtypeMap": {
            "Intrinsic_mmad": _CUBE_TYPES + ",e4m3e4m3" * arch.fixpipe_v2,
            "Intrinsic_fix_pipe_l0c2out": "f32,s32,f16",
            "Intrinsic_data_move_l12bt": "f16,f32,s32" + ",bf16" * arch.bfloat16_bias,
        },
    }
    return "".join(
        f"{section}.{key}={value};"
        for section, entries in sections.items()
        for key, value in entries.items()
    )
