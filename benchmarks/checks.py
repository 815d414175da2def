"""Whether an answer to a workload is eager PyTorch's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from benchmarks.runners import Job
from benchmarks.workloads import segment_scores
from resample_ir.compare import Report, compare, compare_argmax, tolerance
from resample_ir.ir.types import DType


@dataclass(frozen=True)
class Rule:
    """What the tolerance of a workload depends on. The first input is the one that is resized."""

    axes: tuple[int, ...] = (2, 3)
    gain: float = 1  # what the steps after the resize multiply its error by
    exact: bool = False
    computed_coordinates: bool = False  # by float arithmetic, whose roundings no two runners need share
    scores: Callable[..., Tensor] | None = None  # for a result that is their argmax over channels


RULES = {
    "nearest_1p7": Rule(exact=True),
    "trilinear_up2": Rule(axes=(2, 3, 4)),
    "max_pool_3x3": Rule(exact=True),
    "max_pool_dilated": Rule(exact=True),
    "preprocess": Rule(axes=(1, 2), gain=1 / (255 * 0.224)),
    "letterbox": Rule(axes=(1, 2), gain=1 / 255),
    "segment_argmax": Rule(scores=segment_scores),
    "fpn_merge": Rule(exact=True),
    "affine_warp_2d": Rule(computed_coordinates=True),
    "affine_warp_3d": Rule(axes=(2, 3, 4), computed_coordinates=True),
    "flow_warp": Rule(computed_coordinates=True),
}


def check(name: str, job: Job, answer: object, torch_arithmetic: bool) -> Report:
    rule, source = RULES.get(name, Rule()), job.inputs[0].numpy()
    reference = (rule.scores or job.model)(*job.inputs).numpy()
    same_coordinates = torch_arithmetic and not rule.computed_coordinates
    allowed = rule.gain * tolerance(
        DType.of(reference.dtype),
        source,
        other_coordinates=() if same_coordinates else tuple(source.shape[axis] for axis in rule.axes),
        onnxruntime=not torch_arithmetic,
    )
    if rule.scores:
        return compare_argmax(np.asarray(answer), reference, 1, allowed)
    return compare(np.asarray(answer), reference, 0 if rule.exact else allowed)
