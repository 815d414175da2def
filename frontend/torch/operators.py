"""The operators that a file may name.

A file runs no code of its own and touches no other file, so it may name only what is known to be pure.
"""

from resample_ir.frontend.torch.aten.sizes import SIZE_FUNCTIONS

# These reach a file, the terminal, the gradients of the caller's tensors, or a setting of the process.
_ATEN_BEYOND_TENSORS = {
    *("from_file", "save", "_print", "warn", "backward", "_backward", "dist_backward"),
    *("manual_seed", "set_grad_enabled", "_cufft_clear_plan_cache", "_cufft_set_plan_cache_max_size"),
}
# By namespace, the module that defines them and their names.
PURE_BEYOND_ATEN = {
    "torchvision": (
        "torchvision",
        {"deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool"},
    ),
    "quantized_decomposed": (
        "torch.ao.quantization.fx._decomposed",
        {f"{way}quantize_per_{unit}" for way in ("", "de") for unit in ("tensor", "channel")},
    ),
}
NOT_KNOWN_TO_BE_PURE = "it has side effects, or is not known to have none, so only a live model may use it"


def is_on_numbers(target: str) -> bool:
    """Whether it is one of Python's functions, which export uses for sizes."""
    return "." in target and target in SIZE_FUNCTIONS


def is_pure(target: str) -> bool:
    """Writing to an operand does not count, since that reaches no further than the graph."""
    match target.split("."):
        case ["aten", "higher_order", _]:  # an extern's name leaves out "aten", so `torch.cond` reads as this
            return False
        case ["aten", name, _]:
            return name not in _ATEN_BEYOND_TENSORS
        case [namespace, name, _]:
            return namespace in PURE_BEYOND_ATEN and name in PURE_BEYOND_ATEN[namespace][1]
    return is_on_numbers(target)
