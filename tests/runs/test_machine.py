import os

import pytest

from fastwam.runs import machine

V1, V2 = "4:memory:/job\n1:cpu,cpuacct:/job\n0::/\n", "0::/pod/job\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    def container(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv(machine.CORES_VARIABLE, raising=False)
    return container


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (V2, {"pod/job/cpu.max": "max 100000\n"}, 64),
        (V2, {"pod/job/cpu.max": "max 100000\n", "pod/cpu.max": "400000 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 3),
        (V1, {"cpu/job/cpu.cfs_quota_us": "-1\n", "cpu/job/cpu.cfs_period_us": "50000\n"}, 64),
    ],
)
def test_a_containers_cpu_quota_limits_the_cores(container, membership, files, cores):
    container(membership, files)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize(
    ("membership", "file"), [(V2, "pod/memory.max"), (V1, "memory/job/memory.limit_in_bytes")]
)
def test_a_containers_memory_limit_counts(container, membership, file):
    container(membership, {file: "1000\n"})
    assert machine.available_memory() == 1000
