"""Real `.pt2` files, and damaged copies of them."""

import json
import warnings
import zipfile

import pytest
import torch

import resample_ir as rir
from benchmarks.workloads import Function

MODEL = "models/model.json"


def saved(folder, model, *inputs, named=None, name="model.pt2", **options):
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    with warnings.catch_warnings(action="ignore"):
        torch.export.save(torch.export.export(module, inputs, named, **options), folder / name)
    return folder / name


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def zipped(path, parts, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in parts.items():
            archive.writestr(f"root/{name}", data)
    return path


def edited(path, folder, edit, part=MODEL):
    parts = parts_of(path)
    edit(document := json.loads(parts[part]))
    return zipped(folder / "edited.pt2", parts | {part: json.dumps(document)})


def refusal(path):
    with pytest.raises(rir.ResampleError) as caught:
        rir.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)
