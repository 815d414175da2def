"""The PTX interpreter's control flow, memory and faults, on short kernels."""

import numpy as np
import pytest

from tests.gpu.ptx import Fault, Kernel, Memory, ParseError
from tests.gpu.short_kernels import FIRST_LINE, build, pointers, run

STORE = "mad.wide.u32 %rd11, %r1, 4, %rd0; st.global.b32 [%rd11], %r3;"
OWN_WORD = "mov.b64 %rd4, tile; mad.wide.u32 %rd5, %r0, 4, %rd4;"


# Control flow


def test_divergent_loops():
    collatz = """add.s32 %r4, %r1, 1; mov.b32 %r3, 0;
    top: setp.eq.b32 %p0, %r4, 1; @%p0 bra done;
    add.s32 %r3, %r3, 1; and.b32 %r5, %r4, 1; setp.eq.b32 %p1, %r5, 1; @!%p1 bra even;
    mad.lo.s32 %r4, %r4, 3, 1; bra.uni top;
    even: shr.u32 %r4, %r4, 1; bra.uni top;
    done:"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    assert run(collatz + STORE, grid=(3, 1, 1), block=(50, 1, 1)) == [steps(n + 1) for n in range(150)]


def test_predicates_mask_writes_and_accesses():
    body = (
        "mov.b32 %r3, 7; setp.lt.u32 %p0, %r0, 2; mad.wide.u32 %rd4, %r0, 4, %rd1; @%p0 ld.b32 %r3, [%rd4];"
    )
    assert run(body + STORE, np.zeros(4, np.uint32), np.array([1, 2], np.uint32)) == [1, 2, 7, 7]
    assert run("setp.eq.b32 %p0, %r0, 1; @%p0 ret; mov.b32 %r3, 7;" + STORE) == [7, 0, 7, 7]


def test_jump_tables():
    body = """table: .branchtargets one, two; and.b32 %r4, %r0, 1; mov.b32 %r3, 0; brx.idx %r4, table;
    one: add.s32 %r3, %r3, 1; two: add.s32 %r3, %r3, 2;"""
    assert run(body + STORE) == [3, 2, 3, 2]


def test_special_registers_across_batches():
    grid, block = (7, 11, 5), (16, 3, 2)
    body = "mov.b32 %r3, 0;"
    for index, extent in ("ctaid", "nctaid"), ("tid", "ntid"):
        for axis in "zyx":
            body += (
                f"mov.u32 %r4, %{index}.{axis}; mov.u32 %r5, %{extent}.{axis}; mad.lo.s32 %r3, %r3, %r5, %r4;"
            )
    assert run(body + "mov.b32 %r1, %r3;" + STORE, grid=grid, block=block) == list(range(385 * 96))


@pytest.mark.parametrize("barrier", ["bar.sync 0", "barrier.sync 0", "barrier.sync.aligned 1"])
def test_barriers_in_loops_of_different_lengths(barrier):
    # Block b rotates its numbers b + 1 times, and odd threads take a detour that comes later in the text.
    body = f"""mov.b64 %rd4, dynamic; mad.wide.u32 %rd5, %r0, 4, %rd4;
    add.s32 %r4, %r0, 1; rem.u32 %r4, %r4, 40; mad.wide.u32 %rd6, %r4, 4, %rd4;
    mov.b32 %r3, %r1; mov.u32 %r5, %ctaid.x; and.b32 %r6, %r0, 1; setp.eq.b32 %p1, %r6, 1;
    top: @%p1 bra detour; st.shared.b32 [%rd5], %r3;
    back: {barrier}; ld.shared.b32 %r3, [%rd6]; {barrier};
    sub.s32 %r5, %r5, 1; setp.ge.s32 %p0, %r5, 0; @%p0 bra top; {STORE} ret;
    detour: st.shared.b32 [%rd5], %r3; bra.uni back;"""
    expected = [40 * b + (t + b + 1) % 40 for b in range(3) for t in range(40)]
    assert run(body, grid=(3, 1, 1), block=(40, 1, 1), shared=160) == expected


def test_a_whole_block_may_skip_a_barrier():
    body = "setp.lt.u32 %p0, %r1, 4; @%p0 ret; bar.sync 0; mov.b32 %r3, 1;"
    assert run(body + STORE, grid=(2, 1, 1)) == [0] * 4 + [1] * 4


def test_an_endless_loop_faults():
    kernel = build("top: bra.uni top;")
    kernel.step_limit = 100
    with pytest.raises(Fault, match="still running"):
        kernel.launch(Memory(), (1, 1, 1), (1, 1, 1), 0, pointers())


# Memory


@pytest.mark.parametrize(
    ("count", "bits"), [(2, 8), (4, 8), (4, 16), (2, 32), (4, 32), (8, 32), (2, 64), (4, 64)]
)
def test_vectors(count, bits):
    names = [{8: "%rs", 16: "%rs", 32: "%r", 64: "%rd"}[bits] + str(4 + i) for i in range(count)]
    body = f"""mul.wide.u32 %rd3, %r1, {count * bits // 8};
    add.s64 %rd0, %rd0, %rd3; add.s64 %rd1, %rd1, %rd3;
    ld.global.nc.v{count}.b{bits} {{{", ".join(names)}}}, [%rd1];
    st.global.v{count}.b{bits} [%rd0], {{{", ".join(reversed(names))}}};"""
    data = np.arange(4 * count, dtype=f"u{bits // 8}")
    assert run(body, np.zeros_like(data), data) == data.reshape(4, count)[:, ::-1].ravel().tolist()


@pytest.mark.parametrize(("type", "expected"), [("s8", -128), ("u8", 128), ("b8", 128), ("s16", -384)])
def test_narrow_loads_extend(type, expected):
    body = f"ld.global.{type} %r3, [%rd1];" + STORE
    assert run(body, np.zeros(4, np.int32), np.array([0x80, 0xFE], np.uint8)) == [expected] * 4


def test_one_generic_load_reaches_every_space():
    body = f"""{OWN_WORD} st.shared.b32 [%rd5], 20; st.local.b32 [depot+4], %r1;
    setp.eq.b32 %p0, %r0, 1; @%p0 cvta.shared.u64 %rd1, %rd5;
    mov.b64 %rd6, depot; add.s64 %rd6, %rd6, 4; setp.eq.b32 %p0, %r0, 2; @%p0 cvta.local.u64 %rd1, %rd6;
    setp.eq.b32 %p0, %r0, 3; @%p0 cvta.const.u64 %rd1, primes;
    ld.b32 %r3, [%rd1];"""
    found = run(body + STORE, np.zeros(8, np.uint32), np.array([10], np.uint32), grid=(2, 1, 1))
    assert found == [10, 20, 2, 2, 10, 20, 6, 2]


def test_shared_accesses_that_are_not_races():
    body = f"""{OWN_WORD} st.shared.b32 [%rd5], 1; ld.shared.b32 %r3, [%rd5]; st.shared.b32 [%rd5], %r1;
    mad.wide.u32 %rd6, %r0, 1, %rd4; st.shared.b8 [%rd6+16], %r0;
    bar.sync 0; ld.shared.b32 %r3, [tile+4]; ld.shared.b32 %r4, [tile+16]; add.s32 %r3, %r3, %r4;"""
    assert run(body + STORE, grid=(2, 1, 1)) == [0x03020101] * 4 + [0x03020105] * 4


def test_nc_loads_may_be_next_to_stores():
    body = "mad.wide.u32 %rd4, %r0, 2, %rd0; ld.global.nc.b8 %r3, [%rd4]; st.global.b8 [%rd4+1], %r3;"
    assert run(body, np.arange(8, dtype=np.uint8)) == [0, 0, 2, 2, 4, 4, 6, 6]


def test_offsets_past_32_bits():
    memory = Memory()
    address = memory.allocate(2**32 + 8)
    memory.write(address + 2**31, b"abcd")
    body = "ld.global.nc.b32 %r3, [%rd1]; add.s64 %rd0, %rd0, 4294967296; st.global.b32 [%rd0+4], %r3;"
    build(body).launch(memory, (1, 1, 1), (1, 1, 1), 0, pointers(address, address + 2**31))
    assert memory.read(address + 2**32 + 4, 4) == b"abcd"


def test_allocations():
    memory = Memory()
    first, second = memory.allocate(10), memory.allocate(10)
    assert first % 256 == second % 256 == 0
    assert memory.view(first, 10).all()
    memory.view(first + 2, 2)[:] = 1, 2
    assert memory.read(first + 2, 2) == b"\1\2"
    memory.free(second)
    for address, count in (first, 11), (first - 1, 1), (second, 1), (0, 1):
        with pytest.raises(Fault, match="out of bounds"):
            memory.view(address, count)
    for address in first + 1, second:
        with pytest.raises(Fault, match="not the start"):
            memory.free(address)
    with pytest.raises(Fault, match="out of bounds"):
        build("ld.global.b8 %r3, [%rd0];").launch(memory, (1, 1, 1), (1, 1, 1), 0, pointers(second))


# Faults

FILLED = f"{OWN_WORD} st.shared.b32 [%rd5], %r0;"
ONLY_2 = "setp.eq.b32 %p0, %r0, 2;"


@pytest.mark.parametrize(
    ("before", "culprit", "thread", "message"),
    [
        ("mad.wide.u32 %rd4, %r0, 4, %rd1;", "ld.global.b32 %r3, [%rd4];", 3, "out of bounds"),
        ("mad.wide.u32 %rd4, %r0, 1, %rd1;", "st.global.b8 [%rd4+13], 0;", 2, "out of bounds"),
        ("", "ld.global.b8 %r3, [%rd1+-1];", 0, "offset -1 are out of bounds"),
        (ONLY_2, "@%p0 ld.global.b8 %r3, [%rd2];", 2, "out of bounds"),
        ("", "st.shared.b8 [tile+256], 0;", 0, "out of bounds of shared `tile`"),
        ("", "st.shared.b32 [dynamic+4], 0;", 0, "out of bounds of shared `dynamic`"),
        ("", "st.local.b8 [depot+16], 0;", 0, "out of bounds of local"),
        ("", "ld.param.b32 %r3, [p0+8];", 0, "out of bounds of param"),
        (OWN_WORD, "st.b32 [%rd5], 0;", 0, "out of bounds"),
        ("cvta.shared.u64 %rd4, tile;", "st.global.b32 [%rd4], 0;", 0, "out of bounds"),
        ("mad.wide.u32 %rd4, %r0, 2, %rd0;", "ld.global.b32 %r3, [%rd4];", 1, "misaligned"),
        (OWN_WORD, "st.shared.v4.b32 [%rd4+8], {%r0, %r0, %r0, %r0};", 0, "misaligned"),
        (FILLED + "bar.sync 0;", "ld.shared.b32 %r3, [%rd5+4];", 3, "never written"),
        (OWN_WORD + "st.shared.b16 [%rd5], 0;", "ld.shared.b32 %r3, [%rd5];", 0, "never written"),
        (FILLED, "ld.shared.b8 %r3, [tile+3];", 1, "race.* number 0 .* wrote"),
        (FILLED, "st.shared.b8 [%rd5+7], 0;", 0, "race.* number 1 .* wrote"),
        ("", "st.shared.b32 [tile], 0;", 0, "race.* wrote"),
        (FILLED + ONLY_2 + "bar.sync 0; @%p0 ld.shared.b8 %r3, [tile];", "st.shared.b32 [%rd5], 0;", 0,
         "race.* number 2 .* read"),
        (FILLED + "bar.sync 0; ld.shared.b8 %r3, [tile+12];", "st.shared.b32 [%rd5], 0;", 3, "race.* read"),
        (ONLY_2 + "@%p0 ret;", "bar.sync 0;", 2, "has exited"),
        (ONLY_2, "@!%p0 barrier.sync 0;", 2, "has exited"),
        (ONLY_2, "@!%p0 bar.sync 0; @%p0 bar.sync 0;", 2, "waits at line"),
        ("ld.global.nc.b8 %r3, [%rd0+9]; mov.b32 %r3, 0;", STORE, 2, "ld.global.nc"),
        (STORE, "ld.global.nc.b8 %r3, [%rd0+9];", 0, "ld.global.nc"),
        (ONLY_2, "@%p0 trap;", 2, "trap"),
    ],
)  # fmt: skip
def test_faults_name_the_line_and_thread(before, culprit, thread, message):
    pattern = rf"^line {FIRST_LINE + 1} `.*`, thread \({thread}, 0, 0\) of block \(0, 0, 0\): .*{message}"
    with pytest.raises(Fault, match=pattern):
        run(f"{before}\n{culprit}", np.zeros(4, np.uint32), np.zeros(15, np.uint8), shared=7)


def test_nc_loads_meet_stores_from_distant_blocks():
    body = "setp.eq.b32 %p0, %r1, 0; @%p0 ld.global.nc.b32 %r3, [%rd0+159996];" + STORE
    with pytest.raises(Fault, match=r"thread \(99, 0, 0\) of block \(399, 0, 0\): ld.global.nc"):
        run(body, grid=(400, 1, 1), block=(100, 1, 1))


@pytest.mark.parametrize(
    "launch",
    [
        {"grid": (2**31, 1, 1)},
        {"grid": (1, 65536, 1)},
        {"grid": (1, 1, 65536)},
        {"grid": (0, 1, 1)},
        {"block": (1, 1, 65)},
        {"block": (33, 32, 1)},
        {"shared": 48 * 1024 - 255},  # the static tile counts too
    ],
)
def test_launch_limits(launch):
    run("", block=(32, 32, 1), shared=48 * 1024 - 256)
    with pytest.raises(Fault, match="limit"):
        run("", np.zeros(1), **launch)


def test_parameters_and_launch_bounds():
    text = ".entry k(.param .u8 a, .param .align 8 .b8 b[24], .param .f32 c)\n.maxntid 64\n{ ret; }"
    kernel, parameters = Kernel(text, "k"), [bytes(1), bytes(24), bytes(4)]
    assert kernel.parameter_sizes == [1, 24, 4]
    kernel.launch(Memory(), (1, 1, 1), (64, 1, 1), 0, parameters)
    with pytest.raises(Fault, match="limit of 64"):
        kernel.launch(Memory(), (1, 1, 1), (65, 1, 1), 0, parameters)
    with pytest.raises(Fault, match="parameters"):
        kernel.launch(Memory(), (1, 1, 1), (64, 1, 1), 0, parameters[::-1])


@pytest.mark.parametrize(
    "text",
    [
        "atom.global.add.u32 %r3, [%rd0], 1;",
        "add.rn.quickly.f32 %r3, %r3, %r3;",
        "div.approx.f32 %r3, %r3, %r3;",
        "cvt.f16.f32 %rs0, %r3;",
        "ld.shared.nc.b32 %r3, [tile];",
        ".surprise 3;",
        "add.s32 %r3, %r3;",
        "add.s32 %r3, %r3, %r99;",
        "add.s32 %r3, %r3, %rd0;",
        "bra nowhere;",
        "bar.sync 0, 32;",
    ],
)
def test_unknown_text_names_its_line(text):
    with pytest.raises(ParseError, match=f"^line {FIRST_LINE + 1} "):
        build(f"// a comment; with a semicolon\n{text}")
