"""`.pt2` files that are damaged, foreign or out to run code."""

import json
import pickle
import random
import zipfile
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor

import resample_ir as rir
from resample_ir.frontend.torch.pt2.replay import replay
from tests.frontend.torch.archives import MODEL, edited, parts_of, refusal, saved, zipped
from tests.frontend.torch.eager import noise

WEIGHTS = "data/weights/model_weights_config.json"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.spare = nn.Parameter(noise(2, 1, 1)), nn.Parameter(noise(3))

    def forward(self, x):
        with torch.no_grad():
            y = F.interpolate(x, size=(x.shape[2] * 2, 5), mode="bilinear").mul_(self.gain)
        top, _ = F.max_pool2d(F.pad(y, (1, 1, 0, 0), mode="reflect"), 2).to(torch.float64).max(1)
        return {"top": top if x.shape[2] > 3 else -top, "all": torch.cat([y, y.flip(2)], 1)}


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("good"), Model(), noise(1, 2, 6, 4), dynamic_shapes=({2: Dim.AUTO},))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def nodes(document):
    return document["graph_module"]["graph"]["nodes"]


def test_pickles_that_are_not_needed_stay_closed(good, tmp_path):
    parts, trap = parts_of(good), pickle.dumps(Touches(tmp_path / "ran"))
    config = json.loads(parts[WEIGHTS])
    config["config"]["spare"] |= {"use_pickle": True, "path_name": "trap"}
    changes = {"data/sample_inputs/model.pt": trap, "data/weights/trap": trap, WEIGHTS: json.dumps(config)}
    path = zipped(tmp_path / "model.pt2", parts | changes)
    # Opening either would now fail its checksum.
    path.write_bytes(path.read_bytes().replace(trap, trap[:-1] + b"!"))
    assert rir.load(path) == rir.load(good)
    assert len(replay(path)({"x": noise(1, 2, 6, 4).numpy()}).outputs) == 2
    assert not (tmp_path / "ran").exists()


def test_a_needed_pickle_is_refused_by_name(good, tmp_path):
    model = Model()
    model.gain = nn.Parameter(TwoTensor(noise(2, 1, 1), noise(2, 1, 1)))
    path = saved(tmp_path, model, noise(1, 2, 6, 4))
    assert 'parameter "gain": it is in the pickle "data/weights/weight_0"' in refusal(path)
    with pytest.raises(rir.ResampleError, match="it is in the pickle"):
        replay(path)
    old = zipped(tmp_path / "old.pt2", parts_of(good) | {"data/weights/model.pt": b""})
    assert 'it is in the pickle "data/weights/model.pt"' in refusal(old)
    torch.save({}, tmp_path / "checkpoint.pt2")
    assert 'the pickle "data.pkl" of torch.save' in refusal(tmp_path / "checkpoint.pt2")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"archive_version": "1"}, 'its archive_version is "1"'),
        ({"byteorder": "big"}, 'its byteorder is "big"'),
        ({"archive_format": None}, "it is not a PT2 archive"),
        ({MODEL: None}, 'it holds no "models/model.json"'),
        ({MODEL: None, "data/aotinductor/model/a.so": ""}, "only AOTInductor's machine code"),
        ({MODEL: None, "models/a.json": "", "models/b.json": ""}, 'the programs "a", "b"'),
        ({MODEL: "{"}, '"models/model.json" is not JSON'),
        ({MODEL: b"\xff\xfe\xff"}, "is not JSON"),
        ({MODEL: "[]"}, '"models/model.json" is malformed'),
        ({MODEL: "[" * 200_000}, "nested too deeply"),
        ({MODEL: " " * 40_000_000}, "zip bomb"),
        ({WEIGHTS: None}, f'it lacks "{WEIGHTS}"'),
        (
            {"data/weights/weight_0": "1234", "data/weights/weight_1": "1234"},
            "4 bytes, too few for f32[2, 1, 1]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_part(good, tmp_path, changes, message):
    parts = {name: data for name, data in (parts_of(good) | changes).items() if data is not None}
    assert message in refusal(zipped(tmp_path / "model.pt2", parts, zipfile.ZIP_DEFLATED))


def set_every(document, key, value):
    for holder, found in list(slots(document)):
        if found == key:
            holder[key] = value


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d["schema_version"].update(major=9, minor=1), "its schema version is 9.1"),
        (lambda d: d.update(more_guards=["False"]), 'its field "more_guards" is from a later schema'),
        (lambda d: d.update(guards_code=["__import__('os').getpid()"]), "is not a size expression"),
        (lambda d: d.update(guards_code=["L['x'].size()[7] > 1"]), "not the length of an input axis"),
        (lambda d: set_every(d, "min_val", 10**400), "an exact number has over 1023 bits"),
        (lambda d: set_every(d, "max_val", 10**400), "an exact number has over 1023 bits"),
        (lambda d: set_every(d, "hint", {"as_int": 10**400}), 'input "x": an exact number has over'),
        (lambda d: nodes(d).reverse(), "is used before it is defined"),
        (lambda d: nodes(d)[-1].update(target="os.system"), "(os.system): this operator is not supported"),
        (lambda d: nodes(d)[-1].update(target="a\x1b[2J"), r'the operator "a\u001b[2J"'),
        (lambda d: nodes(d)[-1]["inputs"][1].update(arg={"as_string": "1"}), '"cat" (aten.cat'),
        (lambda d: nodes(d)[-1]["inputs"][1].update(arg={"as_new": 1}), 'node "cat": it is malformed'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_bad_program(good, tmp_path, edit, message):
    assert message in refusal(edited(good, tmp_path, edit))


def pooled_ramp(x):
    ramp = torch.linspace(-1, 1, 4)
    return F.avg_pool2d(F.interpolate(x + ramp, scale_factor=1.5), 3, padding=1)


@pytest.mark.parametrize(
    ("operator", "position", "argument", "message"),
    [
        ("linspace", 0, {"as_tensor": {"name": "inputs_0"}}, "linspace: start: expected a whole number"),
        ("avg_pool2d", 3, {"as_ints": [True, 1]}, "pool: axes: before: expected a whole number"),
        ("avg_pool2d", 3, {"as_sym_ints": [{"as_float": 1.0}, {"as_int": 1}]}, "a whole number, not 1.0"),
        ("upsample", 2, {"as_floats": ["NaN", 1.5]}, "a scale must be finite, not nan"),
        ("upsample", 2, {"as_floats": ["Infinity", 1.5]}, "a scale must be finite, not inf"),
    ],
)
def test_an_argument_that_no_attribute_can_hold(tmp_path, operator, position, argument, message):
    def edit(document):
        (node,) = (x for x in nodes(document) if operator in x["target"])
        node["inputs"][position]["arg"] = argument

    path = saved(tmp_path, pooled_ramp, noise(1, 2, 6, 4), dynamic_shapes=(({2: Dim.AUTO},),))
    assert message in refusal(edited(path, tmp_path, edit))


@pytest.mark.parametrize("target", ["os.system", "torch.load", "torch.ops.aten.from_file.default"])
def test_replay_resolves_only_operators_on_tensors(good, tmp_path, target):
    with pytest.raises(rir.ResampleError, match="only a live model may use it"):
        replay(edited(good, tmp_path, lambda d: nodes(d)[-1].update(target=target)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": [{"as_int": 2**20}] * 3, "strides": [{"as_int": 0}] * 3}, "zip bomb"),
        ({"strides": [{"as_int": -1}] * 3}, "out of range"),
        ({"storage_offset": {"as_int": 1}}, "too few"),
        ({"dtype": 10}, "torch.complex64 is not supported"),
    ],
)
def test_a_bad_weight(good, tmp_path, change, message):
    path = edited(good, tmp_path, lambda d: d["config"]["gain"]["tensor_meta"].update(change), WEIGHTS)
    assert 'parameter "gain": ' in refusal(path)
    assert message in refusal(path)


def test_a_file_that_was_zipped_again_or_is_of_a_later_minor_version(good, tmp_path):
    assert rir.load(zipped(tmp_path / "model.pt2", parts_of(good), zipfile.ZIP_DEFLATED)) == rir.load(good)
    later = edited(good, tmp_path, lambda d: d["schema_version"].update(minor=99))
    assert rir.load(later.rename(tmp_path / "model.pt2")) == rir.load(good)


def test_arithmetic_on_a_size_and_something_else(good, tmp_path):
    def edit(document):
        (block,) = (x for x in nodes(document) if "grad" in x["target"])
        body = block["inputs"][1]["arg"]["as_graph"]["graph"]["nodes"]
        (product,) = (x for x in nodes(document) + body if x["target"] == "_operator.mul")
        product["inputs"][1]["arg"] = {"as_none": True}

    assert "something other than a number" in refusal(edited(good, tmp_path, edit))


def test_a_branch_on_values_is_refused(tmp_path):
    def model(x):
        return torch.cond(x.sum() > 0, torch.neg, torch.abs, (x,))

    assert "(higher_order.cond): this operator is not supported" in refusal(saved(tmp_path, model, noise(3)))


def test_every_truncation_is_refused(good, tmp_path):
    data, path = good.read_bytes(), tmp_path / "model.pt2"
    for length in range(1, len(data), 397):
        path.write_bytes(data[:length])
        refusal(path)


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if key not in ("metadata", "device"):
            yield value, key
            yield from slots(value[key])


JUNK = [None, True, -1, 0, 3, 2**62, 2**80, 1.5, "", "x", [], [[]], {}, {"as_int": 1}, {"as_none": True}]


def damaged(good, path, seed):
    rng, parts = random.Random(seed), parts_of(good)
    if seed % 4 == 0:
        data = bytearray(good.read_bytes())
        data[-rng.randrange(1, 1200)] = rng.randrange(256)  # the zip's directory is at the end
        return path.write_bytes(data)
    part = WEIGHTS if seed % 16 == 1 else MODEL
    places = list(slots(document := json.loads(parts[part])))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(rng.choice([rng.choice(JUNK), other[other_key]])))
    return zipped(path, parts | {part: json.dumps(document)})


def test_damage_anywhere_gives_a_graph_or_a_refusal(good, tmp_path):
    refused = 0
    for seed in range(160):
        damaged(good, tmp_path / "model.pt2", seed)
        try:
            graph = rir.load(tmp_path / "model.pt2")
        except rir.ResampleError:
            refused += 1
        else:
            assert rir.parse(str(graph)) == graph
    assert 50 < refused < 160
