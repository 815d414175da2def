"""From the results of a graph to the bytes of a file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from resample_ir.cli.files import check_suffix
from resample_ir.ir.graph import Graph
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.formats import FORMATS
from resample_ir.tools.images.origin import Origin
from resample_ir.tools.images.saturation import Saturation
from resample_ir.tools.models import output_names
from resample_ir.tools.numpy_files import encode_npy, encode_npz

SUFFIXES = (".npy", ".npz", *FORMATS)


def check_format(path: Path, graph: Graph) -> None:
    check_suffix(path, SUFFIXES)
    if len(graph.outputs) > 1 and path.suffix.lower() != ".npz":
        raise ResampleError(f"{path}: the model has {len(graph.outputs)} outputs; write them to a .npz file")


def encode_outputs(
    results: Sequence[Array], graph: Graph, path: Path, origins: Sequence[Origin], saturation: Saturation
) -> bytes:
    """`origins` and `saturation` are those of the first result, for when it becomes an image."""
    # NumPy's format has no bf16, and f32 holds it exactly.
    results = [x.astype(np.float32) if x.dtype == DType.BF16.numpy else x for x in results]
    match path.suffix.lower():
        case ".npy":
            return encode_npy(results[0])
        case ".npz":
            return encode_npz(dict(zip(output_names(graph), results, strict=True)))
    from resample_ir.tools.images.writing import encode_image  # Pillow loads only when it is needed

    return encode_image(results[0], FORMATS[path.suffix.lower()], origins, saturation)
