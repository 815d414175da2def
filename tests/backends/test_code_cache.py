"""Machine code on disk is reused where it is right and safe, and otherwise costs only time."""

import ctypes
import enum
import gc
import hashlib
import math
import os
import re
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from collections import namedtuple
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import llvmlite.binding
import numpy as np
import pytest
from llvmlite import ir

import resample_ir as rir
from resample_ir.backends.llvm.core import fingerprint, loading
from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.core.spelling import spell
from resample_ir.ir.loops.target import Isa
from resample_ir.ir.types import Tensor
from resample_ir.support import disk_cache
from tests.runtime.graphs import UP, X
from tests.support.checks import ROOT
from tests.support.graphs import at_once, exit_code, noise

pytestmark = pytest.mark.filterwarnings("error")
VARIABLE, HOST, I64 = "RESAMPLE_IR_CACHE_DIR", find_target(None), ir.IntType(64)
FACTS = ("extent", (1, "c"), ())
NOBODY = 65534
emitted = []


def returning(number, make=lambda builder, value: value):
    module = ir.Module()
    builder = ir.IRBuilder(ir.Function(module, ir.FunctionType(I64, []), "answer").append_basic_block())
    builder.ret(make(builder, I64(number)))
    return module


def emit_number(subject, target):
    emitted.append(subject)
    return returning(subject), FACTS


def emit_negated(subject, target):
    return returning(-subject), None


def emit_serial_number(subject, target):
    emitted.append(subject)
    return returning(len(emitted)), None


def emit_address_of(symbol, target):
    def address(builder, _):
        return builder.ptrtoint(ir.Function(builder.module, ir.FunctionType(I64, []), symbol), I64)

    return returning(0, address), None


def emit_sine(subject, target):
    module, double = ir.Module(), ir.DoubleType()
    function = ir.Function(module, ir.FunctionType(double, [double]), "sine")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.call(module.declare_intrinsic("llvm.sin", [double]), function.args))
    return module, None


def emit_numpy_facts(subject, target):
    return returning(0), (np.int64(3),)


def answer(code):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(code.address("answer"))()


def is_compiled(number, target=HOST):
    """Whether loading it afresh calls the emitter. Either way the code must be right."""
    before = len(emitted)
    code = loaded.__wrapped__(emit_number, number, target)
    assert (answer(code), code.facts) == (number, FACTS)
    return len(emitted) > before


def entries(folder):
    return sorted(folder.glob("*.rircode"))


def make_old(path, hours=1):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    emitted.clear()
    loaded.cache_clear()
    return tmp_path / "cache"


@pytest.fixture
def entry(folder):
    """That of the number 7."""
    assert [is_compiled(7), is_compiled(7)] == [True, False]
    [path] = entries(folder)
    return path


# Processes

RESIZE = """
import sys
import numpy as np
import resample_ir as rir
from resample_ir.backends.llvm.core import loading

compiled, compile = [], loading._Request.compile
loading._Request.compile = lambda request: compiled.append(request) or compile(request)
exec(sys.argv[1])
result = rir.resize(np.arange(4, dtype=np.float32).reshape(1, 2, 2), (1, 1))
print(result.item(), "compiled" if compiled else "loaded")
"""


def start(first="", root=ROOT):
    command, environment = [sys.executable, "-W", "error", "-c", RESIZE, first], {"PYTHONPATH": str(root)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


def outcome(process):
    printed = process.communicate()[0]
    assert process.returncode == 0 and re.fullmatch(r"1\.5 \w+\n", printed), printed
    return printed.split()[1]


def test_processes_fill_one_folder_at_once_and_the_next_compiles_nothing(folder):
    assert "compiled" in [outcome(process) for process in [start() for _ in range(4)]]
    assert outcome(start()) == "loaded"
    assert not list(folder.glob("*.rirdraft"))


def test_the_source_counts_by_its_content(tmp_path, folder):
    root = tmp_path / "installed"
    shutil.copytree(ROOT / "resample_ir", root / "resample_ir")
    assert [outcome(start()), outcome(start(root=root))] == ["compiled", "loaded"]
    for name in "backends/llvm/cpu/kernel.py", "ir/loops/target.py", "support/errors.py":
        path = root / "resample_ir" / name
        status, source = path.stat(), path.read_text()
        path.write_text(source[:3] + source[3].swapcase() + source[4:])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert outcome(start(root=root)) == "compiled"

    # What a process compiles after an edit belongs to neither version.
    shutil.rmtree(folder)
    assert outcome(start(f"open({str(path)!r}, 'w').close()", root)) == "compiled"
    assert not folder.exists()


def test_the_fingerprint_covers_what_the_emitters_import():
    paths = [path for x in fingerprint._PACKAGES for path in Path(x.__path__[0]).rglob("*.py")]
    pattern = re.compile(r"^\s*(?:from|import) (resample_ir\.[\w.]+)", re.MULTILINE)
    imported = {name for path in paths for name in pattern.findall(path.read_text())}
    assert imported and [name for name in imported if not fingerprint.covers(name)] == []


@pytest.mark.parametrize(
    "change",
    [
        (llvmlite, "__version__", "0.1"),
        (llvmlite.binding, "llvm_version_info", (1, 0, 0)),
        (np, "__version__", "0.1"),
        (sys, "version", "3.99"),
        (sys, "abiflags", "td"),
    ],
    ids=lambda change: f"{change[0].__name__}.{change[1]}",
)
def test_another_release_has_other_entries(entry, monkeypatch, change):
    monkeypatch.setattr(*change)
    monkeypatch.setattr(loading, "_COMPILER", fingerprint.fingerprint())
    assert [is_compiled(7), is_compiled(7)] == [True, False]


def test_nothing_is_kept_without_the_source(monkeypatch, tmp_path, folder):
    monkeypatch.setattr(rir.ir, "__path__", [str(tmp_path)])
    monkeypatch.setattr(loading, "_COMPILER", fingerprint.fingerprint())
    assert is_compiled(7) and not folder.exists()


def test_a_test_run_has_one_temporary_cache(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(
        f"import os\ndef test_it(worker_id): open(worker_id + '.seen', 'w').write(os.environ['{VARIABLE}'])"
    )
    command = [sys.executable, "-m", "pytest", "--dist=each", "--tx=2*popen", "test_it.py"]
    subprocess.run(command, check=True, capture_output=True)
    first, second = (path.read_text() for path in tmp_path.glob("*.seen"))
    assert first == second != os.environ[VARIABLE] and not Path(first).exists()


# Keys


class Colour(enum.IntEnum):
    FIRST = 1


class Side(enum.IntEnum):
    FIRST = 1


class Bits(enum.IntFlag):
    FIRST = 1


@dataclass(frozen=True)
class Box:
    content: object


@dataclass(frozen=True)
class Crate(Box):
    pass


@dataclass
class Mutable:
    content: object


class Text(str):
    pass


Single, Lone = namedtuple("Single", "content"), namedtuple("Lone", "content")
DISTINCT = [
    *(None, "None", 1, 1.0, True, "1", "0x1", b"1", np.int64(1), np.float64(1), Colour.FIRST, Side.FIRST),
    *(Bits(1), Bits(2), Bits(4), 0, False, 0.0, -0.0, math.nan, -math.nan, "", "\ud800", (), ((),)),
    *((1,), (1.0,), Single(1), Lone(1), Box(1), Box(True), Crate(1), ((1,), 2), ((1, 2),), ("a", "b")),
    *(("a','b",), *(Box(Tensor.of(np.array(x, t))) for x in (0.0, -0.0, [0.0]) for t in ("f4", "f8"))),
]


def test_subjects_are_told_apart_in_memory_and_on_disk():
    for _ in range(2):
        answers = [answer(loaded(emit_serial_number, subject, HOST)) for subject in DISTINCT]
        assert answers == list(range(1, len(DISTINCT) + 1))
        loaded.cache_clear()


def test_equal_subjects_share_their_code():
    first, second = (loaded(emit_serial_number, Box((float("nan"), 10**x)), HOST) for x in (30, 30))
    assert first is second and loaded.cache_info()[:2] == (1, 1)


@pytest.mark.parametrize("unknown", [[1], frozenset(), object(), Mutable(1), Text(), np.zeros(1), len, Box])
def test_an_unknown_type_is_refused(unknown):
    with pytest.raises(AssertionError, match="cannot be part of a key"):
        spell(Box((unknown,)))


@pytest.mark.parametrize(
    ("emit", "message"),
    [
        (lambda *call: emit_number(*call), "ambiguous"),
        (partial(emit_number), "ambiguous"),
        (rir.compile, "does not cover"),
        (emit_numpy_facts, "cannot be stored"),
    ],
)
def test_an_emitter_that_could_be_mistaken_is_refused(emit, message):
    with pytest.raises(AssertionError, match=message):
        loaded(emit, 1, HOST)


def test_the_emitter_and_the_whole_target_count(entry):
    negated = loaded(emit_negated, 7, HOST)
    assert (answer(negated), negated.facts) == (-7, None)
    vendor = re.sub("-[^-]+", "-other", HOST.triple, count=1)
    other = find_target("x86-64-v2" if HOST.is_x86 else "aarch64")
    plain = replace(HOST, cpu=other.cpu, features=other.features, isa=Isa.AVX2)
    changes = {"triple": vendor, "cpu": "x86-64" if HOST.is_x86 else "cortex-a53", "isa": Isa.NEON}
    changes["features"] = "+sse2" if HOST.is_x86 else "+fp-armv8"
    targets = [plain, *(replace(plain, **{name: value}) for name, value in changes.items())]
    assert [is_compiled(7, target) for target in targets * 2] == [True] * 5 + [False] * 5


# Loaded code


@pytest.mark.parametrize("symbol", ["sem_wait", "malloc", "free", "memcpy", "sin", "cos", "fma", "floor"])
def test_the_c_library_is_found(symbol):
    expected = ctypes.cast(getattr(ctypes.CDLL(None), symbol), ctypes.c_void_p).value
    assert [answer(loaded.__wrapped__(emit_address_of, symbol, HOST)) for _ in range(2)] == [expected] * 2


def test_a_call_that_llvm_adds_is_linked():
    for _ in range(2):
        code = loaded.__wrapped__(emit_sine, None, HOST)
        assert ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address("sine"))(2) == math.sin(2)


def is_executable(address):
    mappings = re.findall(r"^(\w+)-(\w+) ..x", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return any(int(start, 16) <= address < int(stop, 16) for start, stop in mappings)


def test_code_from_disk_is_unmapped_with_its_owner(entry):
    code = loaded.__wrapped__(emit_number, 7, HOST)
    address = code.address("answer")
    assert is_executable(address)
    del code
    assert not is_executable(address)


def test_no_file_stays_open(entry):
    gc.collect()
    before = set(Path("/proc/self/fd").iterdir())
    entry.chmod(0o666)
    assert [is_compiled(7), is_compiled(7), is_compiled(8)] == [True, False, True]
    assert set(Path("/proc/self/fd").iterdir()) <= before


def test_a_forked_child_shares_the_cache(entry):
    def child():
        assert [is_compiled(7), is_compiled(8)] == [False, True]

    assert exit_code(child) == 0
    assert not is_compiled(8)


def test_threads_store_and_load_at_once(folder):
    at_once(lambda first: [is_compiled((first + step) % 4) for step in range(12)], range(8))
    assert len(entries(folder)) == 4 and not any(map(is_compiled, range(4)))


def test_a_saved_module_holds_no_machine_code(folder):
    module = rir.compile(UP)
    module.save("before.rirm")
    module(noise(*X.shape))
    module.save("after.rirm")
    assert entries(folder) and Path("before.rirm").read_bytes() == Path("after.rirm").read_bytes()
    with zipfile.ZipFile("after.rirm") as archive:
        assert sorted(archive.namelist()) == ["graph.rir", "manifest.json"]


# The folder


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "home/.cache/resample_ir"),
        ({"XDG_CACHE_HOME": "{}/xdg"}, "xdg/resample_ir"),
        ({"XDG_CACHE_HOME": "relative"}, "home/.cache/resample_ir"),
        ({"XDG_CACHE_HOME": "{}/xdg", VARIABLE: "{}/a/b/"}, "a/b"),
        ({VARIABLE: "relative"}, "relative"),
        ({VARIABLE: "~/code"}, "home/code"),
    ],
)
def test_where_it_is(monkeypatch, tmp_path, variables, expected):
    monkeypatch.delenv(VARIABLE)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    umask = os.umask(0)
    try:
        assert [is_compiled(7), is_compiled(7)] == [True, False]
    finally:
        os.umask(umask)
    assert len(entries(tmp_path / expected)) == 1
    assert {path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("value", ["", "0", "off", "OFF", "None", "no", "false", None])
def test_it_is_off_by_request_or_without_a_home(monkeypatch, tmp_path, value):
    if value is None:
        monkeypatch.delenv(VARIABLE)
        monkeypatch.delenv("HOME")
    else:
        monkeypatch.setenv(VARIABLE, value)
    assert is_compiled(7) and is_compiled(7) and not list(tmp_path.iterdir())


def move_and_link(path):
    path.symlink_to(path.rename(path.parent.parent / "elsewhere" if path.is_file() else "elsewhere"))


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def swap_in_another(path):
    is_compiled(8)
    [other] = set(entries(path.parent)) - {path}
    other.replace(path)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "extended": lambda path: path.write_bytes(path.read_bytes() + b"\0"),
    "its checksum": partial(flip_a_bit, position=0),
    "its code": partial(flip_a_bit, position=200),
    "swapped": swap_in_another,
    "group-writable": lambda path: path.chmod(0o620),
    "world-writable": lambda path: path.chmod(0o602),
    "a link": move_and_link,
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_entry_is_replaced(entry, damage):
    DAMAGE[damage](entry)
    assert [is_compiled(7), is_compiled(7)] == [True, False]


def test_a_folder_in_the_place_of_an_entry_stays(entry):
    entry.unlink()
    entry.mkdir()
    assert is_compiled(7) and entry.is_dir() and not list(entry.parent.glob("*.rirdraft"))


def seem_foreign(monkeypatch, path):
    """Only root can give a file away, so this one is just reported as another user's."""
    fstat, real = os.fstat, path.stat()

    def disowning(descriptor):
        status = fstat(descriptor)
        if not os.path.samestat(status, real):
            return status
        return os.stat_result((*status[:4], status.st_uid + 1, *status[5:]))

    monkeypatch.setattr(os, "fstat", disowning)


def test_another_users_entry_is_not_loaded(entry, monkeypatch):
    seem_foreign(monkeypatch, entry)
    assert is_compiled(7)


@pytest.mark.parametrize("fault", ["group", "world", "foreign", "link", "link/"])
def test_an_unsafe_folder_is_neither_read_nor_written(entry, folder, monkeypatch, fault):
    if fault == "foreign":
        seem_foreign(monkeypatch, folder)
    elif fault.startswith("link"):
        move_and_link(folder)
        monkeypatch.setenv(VARIABLE, str(folder) + fault.removeprefix("link"))
    else:
        folder.chmod({"group": 0o770, "world": 0o1707}[fault])
    assert is_compiled(7) and is_compiled(8) and entries(folder) == [entry]


@pytest.mark.parametrize("name", ["file", "file/below", "x" * 5000], ids=lambda name: name[:10])
def test_a_folder_that_cannot_be_made(monkeypatch, name):
    Path("file").write_text("mine")
    monkeypatch.setenv(VARIABLE, name)
    assert is_compiled(7) and Path("file").read_text() == "mine"


def test_root_makes_no_folder_in_another_users_home(monkeypatch, tmp_path, folder):
    if os.geteuid() == 0:
        os.chown(tmp_path, NOBODY, NOBODY)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert is_compiled(7) and not folder.exists()


def test_a_read_only_cache_still_serves(entry, folder, tmp_path):
    def child():
        os.environ[VARIABLE] = folder.name
        if os.geteuid() == 0:  # whom no permission stops
            for path in tmp_path, folder, *folder.iterdir():
                os.chown(path, NOBODY, NOBODY)
            os.seteuid(NOBODY)
        assert [is_compiled(7), disk_cache.write(bytes(32), b"code")] == [False, None]

    make_old(entry)
    folder.chmod(0o500)
    try:
        assert exit_code(child) == 0
    finally:
        folder.chmod(0o700)
    assert entries(folder) == [entry]


@pytest.mark.parametrize("room", [0, 100])
def test_a_full_disk_leaves_nothing_behind(folder, room):
    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        assert is_compiled(7) and is_compiled(7)

    assert exit_code(child) == 0
    assert [path.name for path in folder.iterdir()] == ["resample_ir.tally"]


def test_a_tally_that_is_a_link_is_not_followed(entry, folder):
    move_and_link(folder / "resample_ir.tally")
    Path("elsewhere").write_text("mine")
    assert is_compiled(8) and Path("elsewhere").read_text() == "mine"


# Pruning


def key_of(number):
    return hashlib.sha256(bytes(number)).digest()


def store(numbers):
    for number in numbers:
        disk_cache.write(key_of(number), bytes(4000))


@pytest.fixture
def room_for_32(monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 32 * 4096)


def test_the_bound_always_holds_and_few_writes_prune(folder, room_for_32, monkeypatch):
    prunings, prune = [], disk_cache._prune
    monkeypatch.setattr(disk_cache, "_prune", lambda *call: prunings.append(prune(*call)))
    for number in range(100):
        store([number])
        assert disk_cache.read(key_of(number))
        assert min(number + 1, 28) <= len(entries(folder)) <= 32
    assert len(prunings) == 25


def test_the_least_recently_used_go_first(folder, room_for_32):
    store(range(28))
    for number in range(28):
        make_old(folder / f"{key_of(number).hex()}.rircode", hours=100 - number)
    assert disk_cache.read(key_of(1))
    store(range(28, 32))
    assert [number for number in range(32) if disk_cache.read(key_of(number)) is None] == [0, 2, 3, 4]


def test_pruning_takes_old_drafts_and_no_file_of_the_users(folder, room_for_32):
    folder.mkdir(0o700)
    abandoned, being_written = (folder / f"{digit * 64}.rirdraft" for digit in "01")
    mine = [folder / x for x in ("notes.txt", "a.rircode", "a.rirdraft", "0" * 64, f"{'0' * 64}.rircode.bak")]
    for path in abandoned, *mine:
        path.write_bytes(bytes(200_000))
        make_old(path)
    being_written.touch()
    store(range(40))
    assert len(entries(folder)) == 28 + 1
    assert not abandoned.exists() and all(path.exists() for path in (being_written, *mine))


def test_a_reader_sees_a_whole_entry_or_none_while_others_prune(folder, room_for_32):
    def work(first):
        found = []
        for number in (x % 50 for x in range(first, first + 150)):
            disk_cache.write(key_of(number), bytes([number]) * 4000)
            found.append(disk_cache.read(key_of(number)))
            assert found[-1] in (None, bytes([number]) * 4000)
        return any(found)

    assert all(at_once(work, range(0, 48, 8)))
    store(range(4))
    assert len(entries(folder)) <= 32 and not list(folder.glob("*.rirdraft"))
