"""The operators that onnxruntime has beyond ONNX's, as far as they are known to be pure.

A model may name no others, since some, such as EPContext, load code or read files. ONNX cannot infer
their results, so the table also says what is known of the first.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from resample_ir.ir.expr import Dim
from resample_ir.ir.graph import Value
from resample_ir.ir.types import DType

# The element type and the lengths of a result, of which None is any. Omitted operands do not count.
Rule: TypeAlias = Callable[[Sequence[Value]], tuple[DType, Sequence[Dim | None]]]

EXTENSION_DOMAINS = ("com.microsoft.extensions", "ai.onnx.contrib")  # of the package onnxruntime-extensions
# ONNX took these over, with the same meaning, in these opsets.
ADOPTED = {
    "com.microsoft.GridSample": 16,
    "com.microsoft.QuantizeLinear": 21,
    "com.microsoft.DequantizeLinear": 21,
}


def _same_type(operands: Sequence[Value]) -> tuple[DType, Sequence[Dim | None]]:
    return operands[0].dtype, operands[0].shape


def _same_rank(operands: Sequence[Value]) -> tuple[DType, Sequence[Dim | None]]:
    return operands[0].dtype, [None] * operands[0].rank


def _broadcast(operands: Sequence[Value]) -> tuple[DType, Sequence[Dim | None]]:
    return operands[0].dtype, [None] * max(x.rank for x in operands)


def _quantized_pieces(operands: Sequence[Value]) -> tuple[DType, Sequence[Dim | None]]:
    """The result's scale and zero point come before them."""
    return _same_rank(operands[2:] or operands)


def _image(operands: Sequence[Value]) -> tuple[DType, Sequence[Dim | None]]:
    return DType.U8, [None, None, 3]


def _rows(domain: str, rule: Rule | None, names: str) -> dict[tuple[str, str], Rule | None]:
    return {(domain, name): rule for name in names.split()}


def _extension_rows(domain: str) -> dict[tuple[str, str], Rule | None]:
    return {
        **_rows(domain, _image, "DecodeImage"),
        **_rows(domain, _same_type, "DrawBoundingBoxes"),
        **_rows(domain, _same_rank, "GaussianBlur"),
        **_rows(domain, None, "EncodeImage"),
    }


PURE_OPS: dict[tuple[str, str], Rule | None] = {
    # Early experiments of ONNX's, and ops that onnxruntime had before ONNX did.
    **_rows(
        "",
        _same_type,
        "Affine ImageScaler MeanVarianceNormalization ParametricSoftplus Scale ScaledTanh ThresholdedRelu",
    ),
    **_rows("", _same_rank, "Crop DynamicSlice"),
    **_rows("", None, "LayerNormalization SimplifiedLayerNormalization"),
    **_rows(
        "com.microsoft",
        _same_type,
        """BiasGelu FastGelu Gelu Inverse QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuickGelu
        RotaryEmbedding SkipLayerNormalization SkipSimplifiedLayerNormalization Trilu""",
    ),
    **_rows(
        "com.microsoft",
        _same_rank,
        """Attention ConvTransposeWithDynamicPads CropAndResize FusedConv FusedGemm GridSample MatMulBnb4
        MatMulNBits MaxpoolWithMask NhwcMaxPool Pad QLinearAveragePool QLinearConv
        QLinearGlobalAveragePool""",
    ),
    **_rows("com.microsoft", _broadcast, "QLinearAdd QLinearMul"),
    **_rows("com.microsoft", _quantized_pieces, "QLinearConcat"),
    **_rows(
        "com.microsoft",
        None,
        """AttnLSTM BeamSearch BifurcationDetector CDist CausalConvWithState DecoderMaskedMultiHeadAttention
        DequantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul DynamicTimeWarping EmbedLayerNormalization
        ExpandDims FusedMatMul GatherBlockQuantized GatherND GreedySearch GroupQueryAttention LinearAttention
        MatMulFpQ4 MatMulInteger16 MatMulIntegerToFloat MoE MultiHeadAttention MurmurHash3 NGramRepeatBlock
        QAttention QEmbedLayerNormalization QGemm QLinearWhere QMoE QuantizeLinear Range
        Sampling SparseAttention Tokenizer TransposeMatMul UnfoldTensor Unique WhisperBeamSearch
        WordConvEmbedding""",
    ),
    **_rows(
        "com.microsoft",
        None,
        """BranchwiseRMSNorm EngramGate GatedAdd GatedDeltaNet GatedRMSNorm GatherPacked
        HyperConnectionPostMix HyperConnectionPreMix LinearAttentionGate MRotaryEmbedding MoEGroupRouter
        NGramHashMapping ScaledSiLU VarlenCausalConvWithState VarlenNGramHashMapping""",
    ),
    # onnxruntime writes these into the models that it has optimized.
    **_rows(
        "com.microsoft.nchwc",
        _same_rank,
        "AveragePool Conv GlobalAveragePool GlobalMaxPool MaxPool ReorderInput ReorderOutput Upsample",
    ),
    **{key: rule for domain in EXTENSION_DOMAINS for key, rule in _extension_rows(domain).items()},
}
