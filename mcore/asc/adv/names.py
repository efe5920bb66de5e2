"""Which module has each name of the routines, so that only those in use need load."""

_NAMES = {
    "activations": "faster_gelu faster_gelu_v2 geglu gelu reglu sigmoid silu swiglu swish",
    "filters": """DropOutShapeInfo SelectWithBytesMaskShapeInfo drop_out select
        select_with_bytes_mask""",
    "gamma": "digamma lgamma",
    "generators": """CumSumAlgorithm CumSumConfig CumSumInfo arange arith_progression cum_sum
        fill init_global_memory init_output""",
    "group_norms": "batch_norm group_norm",
    "layouts": """PadParams TransDataConfig UnPadParams broad_cast broadcast confusion_transpose pad
        trans_data transpose un_pad""",
    "maths": """axpy bitwise_and bitwise_or bitwise_xor ceil clamp clamp_max clamp_min erf erfc exp
        floor fmod frac log log2 log10 power round sign trunc xor""",
    "maths_950": "DEFAULT_SINCOS_CONFIG SinCosConfig fma hypot rint sin_cos",
    "norm_gradients": "LayerNormGradShapeInfo layer_norm_grad layer_norm_grad_beta",
    "normalisation": """LNCFG_NORM LayerNormConfig LayerNormPara NLCFG_NOBETA NLCFG_NOGAMMA
        NLCFG_NOOPT NLCFG_NORM NormalizeConfig NormalizePara deep_norm layer_norm normalize
        rmsnorm""",
    "online_softmaxes": "SoftMaxParams softmax_flash softmax_flash_v2 softmax_flash_v3",
    "predicates": """is_finite is_inf is_nan logical_and logical_not logical_or logical_xor
        where""",
    "quantisation": """ASCEND_QUANT_DEFAULT_CFG AntiQuantShapeInfo DeQuantMode DequantParams
        QuantConfig anti_quant dequant quant""",
    "quantisation_950": """AntiQuantizeConfig AntiQuantizeParams AntiQuantizePolicy DequantizeConfig
        DequantizeParams DequantizePolicy QuantizeConfig QuantizeParams QuantizePolicy anti_quantize
        dequantize quantize""",
    "reductions": """MeanParams SumParams mean reduce_all reduce_any reduce_max reduce_mean
        reduce_min reduce_prod reduce_sum reduce_xor_sum sum""",
    "softmax_rows": "SOFTMAX_DEFAULT_CFG SoftMaxShapeInfo SoftmaxConfig SoftmaxMode",
    "softmaxes": """adjust_softmax_res log_softmax simple_softmax softmax softmax_grad
        softmax_grad_front""",
    "sorting": "TopKInfo concat extract top_k",
    "tilers.movement": "TopKMode",
    "tilers.reductions": "ReducePattern",
    "tilers.structs": """BatchNormTiling ConfusionTransposeTiling DeepNormTiling GroupNormTiling
        LayerNormGradBetaTiling LayerNormGradTiling LayerNormSeparateTiling LayerNormTiling
        LogSoftMaxTiling PadTiling RmsNormTiling SoftmaxTiling TopkTiling UnPadTiling""",
    "trigonometry": "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh",
    "welford": """WFUPDATE_DEFAULT_CFG WelfordFinalizePara WelfordUpdateConfig WelfordUpdateParam
        welford_finalize welford_update""",
}
HOMES = {
    name: f"{__package__}.{module}" for module, names in _NAMES.items() for name in names.split()
}
