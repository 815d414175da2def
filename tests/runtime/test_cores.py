"""The default thread count, on a pretended machine of 64 cores."""

import os

import pytest

import resample_ir as rir
from resample_ir.runtime import module as modules
from resample_ir.support import cores
from resample_ir.support.cores import default_threads
from tests.runtime.graphs import UP

V2 = "30 20 0:26 {root} {top}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 20 0:27 {root} {top}/set rw - cgroup cgroup rw,cpuset\n"
    "32 20 0:28 {root} {top}/v1 rw - cgroup cgroup rw,cpu,cpuacct\n"
)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    top = tmp_path / "control groups"
    monkeypatch.setattr(cores, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def make(memberships, mounts, files, root="/"):
        (tmp_path / "cgroup").write_text(memberships)
        mounts = "20 1 8:1 / / rw - ext4 /dev/sda rw\n" + mounts
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, top=str(top).replace(" ", r"\040")))
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"{text}\n")

    return make


def v1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *{"200000 100000": 2, "200001 100000": 3, "1000 100000": 1, "200000 50000": 4}.items(),
        *((text, 64) for text in ("max 100000", "9900000 100000", "", "1 0", "1 2 3", "many")),
    ],
)
def test_a_quota_is_rounded_up(machine, text, expected):
    machine("0::/\n", V2, {"v2/cpu.max": text})
    assert default_threads() == expected


@pytest.mark.parametrize("quotas", [(3, 5, 7), (7, 3, "max"), ("max", 5, 3)])
def test_the_tightest_ancestor_counts(machine, quotas):
    files = {f"v2/{x}cpu.max": f"{q} 1" for x, q in zip(("", "a/", "a/b:c/"), quotas, strict=True)}
    unrelated = dict.fromkeys(["cpu.max", "v2/other/cpu.max", "v2/a/b:c/child/cpu.max"], "1 1")
    machine("0::/a/b:c\n", V2, files | unrelated)
    assert default_threads() == 3


@pytest.mark.parametrize(("own", "parent", "expected"), [(250_000, -1, 3), (-1, 500_000, 5), (-1, -1, 64)])
def test_version_1_beside_version_2(machine, own, parent, expected):
    files = v1("v1/a/b", own) | v1("v1/a", parent) | v1("v1/x", 1) | v1("set/a/b", 1)
    machine("4:cpu,cpuacct:/a/b\n3:cpuset:/x\n0::/\n", V1 + V2, files)
    assert default_threads() == expected


@pytest.mark.parametrize(
    ("path", "expected"), [("/docker/1", 4), ("/docker/1/job", 2), ("/docker/12", 64), ("/docker/1/../2", 64)]
)
def test_a_container_that_sees_only_its_part_of_the_tree(machine, path, expected):
    machine(f"4:cpu,cpuacct:{path}\n", V1, v1("v1", 400_000) | v1("v1/job", 200_000), root="/docker/1")
    assert default_threads() == expected


def test_no_control_groups():
    assert default_threads() == 64


def test_garbled_control_groups(machine):
    machine("nonsense\n", V2, {"v2/cpu.max": "1 1"})
    assert default_threads() == 64


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *{"1": 1, "4,2": 4, " 12 , 3 ": 12, "+05": 5, "100": 64}.items(),
        *((value, 64) for value in ("", "0", "-2", "2.5", "four", "4,x", ",4", "1_0", "²", "9" * 5000)),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_omp_num_threads(monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert default_threads() == expected


def test_compile_takes_the_least_limit_unless_it_is_given_a_count(machine, monkeypatch):
    counts, planner = [], modules.Planner
    monkeypatch.setattr(
        modules, "Planner", lambda graph, count: counts.append(count) or planner(graph, count)
    )
    machine("0::/\n", V2, {"v2/cpu.max": "6 1"})
    for asked in "8", "5":
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        rir.compile(UP)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    rir.compile(UP)
    rir.compile(UP, threads=9)
    assert counts == [6, 5, 3, 9]
