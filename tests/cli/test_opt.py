"""`resample-ir opt`: its options and its errors. What each pass does is in `tests/filetests`."""

from pathlib import Path

import pytest

from resample_ir.tools.passes import PASSES
from tests.cli.command import REPEAT, fail, invoke, succeed, write_model


@pytest.fixture(autouse=True)
def model():
    write_model(
        "%x: f32[h, 8]",
        "%0 = neg %x : f32[h, 8]",
        "%1 = neg %x : f32[h, 8]",
        "%2 = exp %x : f32[h, 8]",
        "%3 = add %0, %1 : f32[h, 8]",
        "return %3",
    )


@pytest.mark.parametrize(
    ("arguments", "negs", "exps"),
    [
        ("m.rir --pass remove_dead", 2, 0),
        ("m.rir --pass merge_duplicates", 1, 1),
        ("m.rir --pass merge_duplicates remove_dead", 1, 0),
        ("m.rir --pass merge_duplicates --pass remove_dead", 1, 0),
        ("m.rir --pass=merge_duplicates remove_dead", 1, 0),
        ("--pass merge_duplicates remove_dead m.rir", 1, 0),
    ],
)
def test_just_the_named_passes_run(arguments, negs, exps):
    text = succeed(f"opt {arguments}")
    assert (text.count("= neg"), text.count("= exp")) == (negs, exps)


def test_the_stages_in_order_give_what_dump_shows():
    Path("repeat.rir").write_text(REPEAT)
    for model in "m.rir --shape x=5x8", "repeat.rir --shape x=5 --value scale=2":
        for passes in "simplify", "simplify fuse", "simplify fuse tile":
            assert succeed(f"opt {model} --pass {passes}") == succeed(
                f"dump {model} --stage {passes.split()[-1]}"
            )


def test_a_written_file_goes_on_through_the_later_passes():
    assert succeed("opt m.rir --pass simplify -o simple.rir") == ""
    assert succeed("opt simple.rir --pass fuse") == succeed("opt m.rir --pass simplify fuse")


def test_an_unknown_pass_is_refused_with_the_choices():
    message = fail("opt m.rir --pass remove_dead cse -o out.rir")
    assert "there is no pass" in message
    assert all(name in message for name in ["cse", *PASSES])


@pytest.mark.parametrize("command", ["opt m.rir --pass remove_dead", "dump m.rir"])
@pytest.mark.parametrize(
    ("option", "message"),
    [("--target tpu", 'no target "tpu"'), ("--arch z80", "z80"), ("--threads 0", "threads")],
)
def test_a_wrong_option_is_refused_where_nothing_reads_it(command, option, message):
    assert message in fail(f"{command} {option}")


def test_a_pass_must_be_named():
    result = invoke("opt m.rir")
    assert result.exit_code == 2
    assert "Missing option" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("merge_siblings", "pass merge_siblings: it takes a graph at stage fuse, not import; run pass fuse"),
        ("tile", "m.rir: pass tile: it takes a graph at stage fuse or tile, not import; run pass fuse first"),
        ("fuse merge_views", "stage import or simplify, not fuse; start from an earlier stage"),
        ("fuse plan_buffers --shape x=5x8", "a kernel lacks its layout; run pass lay_out first"),
        ("fuse lay_out", "needs fixed sizes; give a shape for f32[h, 8]"),
        ("remove_dead -o m.rir", "m.rir"),
    ],
)
def test_what_cannot_run_is_refused(arguments, message):
    assert message in fail(f"opt m.rir --pass {arguments}")
