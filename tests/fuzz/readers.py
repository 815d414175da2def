"""Fuzzes the readers of model files, and then compiles and calls whatever they accept.

    python -m tests.fuzz.readers --minutes 10 rir json pt2 rirm

The only acceptable failure is a `ResampleError`, which must name the file if it comes from reading it.
A format and a seed always give the same file, and `--seed N --count 1` runs one again.
"""

import argparse
import faulthandler
import io
import itertools
import json
import logging
import math
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import numpy as np

import resample_ir as rir
from resample_ir.ir.expr import Symbol, substitute
from resample_ir.ir.ops.extern import found_lengths
from resample_ir.ir.specialize import bind, shape_elements, specialize
from tests.fuzz import reader_seeds
from tests.fuzz.mutations import edit_bytes, edit_ir, edit_json

_MOST_ELEMENTS = 2**20
_BEYOND_MEMORY = 2**40  # elements. A call that needs as many is made, since it must be refused at once
_MEMORY_CAP = 4 << 30
_MOST_SECONDS = 20


class Reached(IntEnum):
    NOTHING = 0
    LOADED = 1
    COMPILED = 2
    CALLED = 3


def _ir_file(rng, texts):
    return edit_ir(rng, *rng.choices(texts, k=2)).encode(errors="surrogatepass")


def _json_file(rng, documents):
    return json.dumps(edit_json(rng, *rng.choices(documents, k=2))).encode()


def _zip_file(rng, archives):
    parts, donor = rng.choices(archives, k=2)
    parts, weights = dict(parts), {"graph.rir": 12, "model.json": 120, "model_weights_config.json": 12}
    (name,) = rng.choices(list(parts), [weights.get(Path(name).name, 1) for name in parts])
    if rng.random() < 0.02:
        del parts[name]
    elif name.endswith(".rir"):
        parts[name] = edit_ir(rng, parts[name].decode(), donor[name].decode()).encode(errors="surrogatepass")
    elif name.endswith(".json"):
        parts[name] = json.dumps(edit_json(rng, json.loads(parts[name]), json.loads(donor[name])))
    else:
        parts[name] = edit_bytes(rng, parts[name])
    buffer, method = io.BytesIO(), rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


FORMATS = {
    "rir": (reader_seeds.ir_texts, _ir_file),
    "json": (reader_seeds.json_documents, _json_file),
    "pt2": (reader_seeds.saved_programs, _zip_file),
    "rirm": (reader_seeds.saved_modules, _zip_file),
}


def run_case(format, seed, folder):
    """Writes one damaged file into `folder`, and uses it."""
    rng, (seeds, damaged) = random.Random(seed), FORMATS[format]
    path, data = folder / f"case.{format}", damaged(rng, seeds())
    path.write_bytes(edit_bytes(rng, data) if rng.random() < 0.05 else data)
    return use(path, rng)


def use(path, rng):
    try:
        graph = rir.load(path)
    except rir.ResampleError as error:
        assert str(error).startswith(f"{path}: "), error
        return Reached.NOTHING
    assert rir.parse(str(graph)) == graph
    reached = Reached.LOADED
    with suppress(rir.ResampleError), warnings.catch_warnings(action="ignore"):
        module = rir.load_module(path) if path.suffix == ".rirm" else rir.compile(graph, threads=1)
        reached = Reached.COMPILED
        if (arrays := _arguments(rng, graph)) is not None and _is_quick(graph, arrays):
            module(*arrays)
            reached = Reached.CALLED
            if rng.random() < 0.15:
                shapes = {value.name: array for value, array in zip(graph.inputs, arrays, strict=True)}
                rir.compile(graph, "cuda", "sm_90").dump("ptx", shapes)
    return reached


def _arguments(rng, graph):
    lengths, arrays = {}, []
    for value in graph.inputs:
        for dim, example in itertools.zip_longest(value.shape, value.example or ()):
            if isinstance(dim, Symbol):
                lengths.setdefault(dim, example or rng.choice([0, 1, 6, 6, 8, 8, 17, 40]))
    for value in graph.inputs:
        shape = [substitute(dim, lengths) for dim in value.shape]
        if (
            not all(type(n) is int and n >= 0 for n in shape)
            or math.prod(filter(None, shape)) > _MOST_ELEMENTS
        ):
            return None
        numbers = np.random.default_rng(rng.getrandbits(32)).uniform(0, 3, shape)
        arrays.append(np.asarray(numbers).astype(value.dtype.numpy))
    return arrays


def _is_quick(graph, arrays):
    """A sound model may ask for a gigabyte, and then takes its time."""
    if found_lengths(graph):
        return True
    with suppress(rir.ResampleError):
        fixed = specialize(graph, bind(graph.inputs, shape_elements(graph), arrays))
        shapes = [x.shape for node in fixed.walk() for x in node.results if x.type.is_fixed]
        return not _MOST_ELEMENTS < max(map(math.prod, shapes), default=0) < _BEYOND_MEMORY
    return True


class Campaign:
    """Runs cases in a child process, so that it outlives an abort, a crash or a hang."""

    def __init__(self, format, seeds, seconds, findings):
        self.format, self.seeds, self.findings = format, seeds, findings
        self.context = multiprocessing.get_context("fork")
        self.counts = self.context.RawArray("q", len(Reached))
        self.started, self.failed = self.context.RawValue("q"), self.context.RawValue("q")
        self.seconds_left = self.context.RawValue("d", seconds)

    def run(self):
        FORMATS[self.format][0]()
        with tempfile.TemporaryDirectory() as folder:
            while self._has_more():
                child = self.context.Process(target=self._work, args=[Path(folder)])
                child.start()
                child.join()
                if child.exitcode:
                    hung = child.exitcode == -signal.SIGPROF
                    self.seconds_left.value -= _MOST_SECONDS * hung
                    self._report(Path(folder), "it hung" if hung else f"the process ended: {child.exitcode}")

    def __str__(self):
        reached = ", ".join(f"{sum(self.counts[step:]):,} {step.name.lower()}" for step in list(Reached)[1:])
        return f"{self.format}: {self.started.value:,} files, {reached}, {self.failed.value} findings"

    def _has_more(self):
        return self.seconds_left.value > 0 and self.started.value < len(self.seeds)

    def _work(self, folder):
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + _MEMORY_CAP,) * 2)
        faulthandler.enable()
        faulthandler.register(signal.SIGPROF, chain=True)
        while self._has_more():
            seed, start = self.seeds[self.started.value], time.process_time()
            self.started.value += 1
            signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
            try:
                self.counts[run_case(self.format, seed, folder)] += 1
            except Exception:
                self._report(folder, traceback.format_exc(limit=-4))
            self.seconds_left.value -= time.process_time() - start
        signal.setitimer(signal.ITIMER_PROF, 0)

    def _report(self, folder, cause):
        self.failed.value += 1
        self.findings.mkdir(parents=True, exist_ok=True)
        kept = self.findings / f"{self.seeds[self.started.value - 1]}.{self.format}"
        kept.write_bytes((folder / f"case.{self.format}").read_bytes())
        print(f"FINDING {kept} (so far {self})\n{cause}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="+", choices=FORMATS)
    parser.add_argument("--minutes", type=float, default=10, help="of processor time, for each format")
    parser.add_argument("--seed", type=int, default=0, help="that of the first file")
    parser.add_argument("--count", type=int, default=10**9, help="the most files of each format")
    parser.add_argument("--findings", type=Path, default=Path("build/findings"), help="where they are kept")
    options, failed = parser.parse_args(), False
    logging.getLogger("resample_ir").disabled = True
    for format in options.formats:
        seeds = range(options.seed, options.seed + options.count)
        campaign = Campaign(format, seeds, 60 * options.minutes, options.findings)
        campaign.run()
        print(campaign, flush=True)
        failed |= campaign.failed.value > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
