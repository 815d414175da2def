"""Whether an answer to a workload is eager PyTorch's."""

from dataclasses import dataclass

from benchmarks.models import Segment
from benchmarks.runners import Job
from resample_ir.ir.types import DType
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.compare import Report, compare, compare_argmax, tolerance


@dataclass(frozen=True)
class Rule:
    """What the tolerance of a workload depends on. The first input is the one that is resized."""

    axes: tuple[int, ...] = (2, 3)
    gain: float = 1  # what the steps after the resize multiply its error by
    exact: bool = False
    computed_coordinates: bool = False  # by float arithmetic, whose roundings no two runners need share


RULES = {
    "nearest_1p7": Rule(exact=True),
    "trilinear_up2": Rule(axes=(2, 3, 4)),
    "max_pool_3x3": Rule(exact=True),
    "max_pool_dilated": Rule(exact=True),
    "preprocess": Rule(axes=(1, 2), gain=1 / (255 * 0.224)),
    "letterbox": Rule(axes=(1, 2), gain=1 / 255),
    "fpn_merge": Rule(exact=True),
    "affine_warp_2d": Rule(computed_coordinates=True),
    "affine_warp_3d": Rule(axes=(2, 3, 4), computed_coordinates=True),
    "flow_warp": Rule(computed_coordinates=True),
}


def rule_of(workload: str) -> Rule:
    return RULES.get(workload, Rule())


def check(name: str, job: Job, answer: object, torch_arithmetic: bool) -> Report:
    return check_by_rule(rule_of(name), job, answer, torch_arithmetic)


def check_by_rule(rule: Rule, job: Job, answer: object, torch_arithmetic: bool) -> Report:
    if rule.exact:
        return compare(to_numpy(answer), job.reference)
    source = job.arrays[0]
    scores = to_numpy(job.model.resize(*job.inputs)) if isinstance(job.model, Segment) else None
    same_coordinates = torch_arithmetic and not rule.computed_coordinates
    allowed = rule.gain * tolerance(
        DType.of((job.reference if scores is None else scores).dtype),
        source,
        other_coordinates=() if same_coordinates else tuple(source.shape[axis] for axis in rule.axes),
        onnxruntime=not torch_arithmetic,
    )
    if scores is not None:
        return compare_argmax(to_numpy(answer), scores, 1, allowed)
    return compare(to_numpy(answer), job.reference, allowed)
