"""Running the general script of an export in this process, with the kernels that a module would load."""

import numpy as np

from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.runtime.c_export.open_model import OpenModel
from resample_ir.runtime.c_export.scripts import general_script
from resample_ir.runtime.cpu.entries import new_entry
from resample_ir.runtime.planning.backends import running_backend
from resample_ir.runtime.planning.planner import Planner


class GeneralScript:
    def __init__(self, graph):
        self.model = OpenModel(Planner(graph, 2), {})
        self.script = general_script(self.model, running_backend(find_target(None), 2))

    def __call__(self, *arrays):
        arrays = [np.array(x, order="C") for x in arrays]
        key = [length for number in self.model.open for length in arrays[number].shape]
        key += [arrays[number].item(index) for number, index in self.model.elements]
        frame, entry = self.script.plan(key), new_entry(None, (), (), self.model.planner.result_kinds)
        return entry((*arrays, *self.model.built_in.values()), (), frame.address)
