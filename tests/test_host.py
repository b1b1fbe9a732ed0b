"""Threads and memory, on this machine and on made-up ones laid out as the kernel's cgroup documents describe."""

import os
import subprocess

import pytest

GB = 10**9
NO_QUOTA = 2**31 - 1
MACHINE = 64_000_000 * 1024
V2_MOUNT = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"


def v1_mount(controllers, group="/"):
    return f"40 32 0:35 {group} /sys/fs/cgroup/{controllers} rw,nosuid - cgroup cgroup rw,{controllers}\n"


@pytest.fixture
def limits(sanitized, tmp_path):
    def measure(mounts, groups, files):
        tree = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()} | {
            "proc/self/mountinfo": "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts,
            "proc/self/cgroup": groups,
            "proc/meminfo": "MemTotal:  99000000 kB\nMemFree:  1000 kB\nMemAvailable:   64000000 kB\n",
        }
        for name, text in tree.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        _, quota, memory = map(int, subprocess.check_output([sanitized / "tests/host_limits", tmp_path]).split())
        return quota, memory

    return measure


def test_no_limits(limits):
    files = {"a/cpu.max": "max 100000", "a/memory.max": "max", "a/memory.high": "max", "a/memory.current": GB}
    assert limits(V2_MOUNT, "0::/a\n", files) == (NO_QUOTA, MACHINE)


def test_the_tightest_ancestor_counts(limits):
    files = {
        "a/cpu.max": "175000 50000",
        "a/b/c/cpu.max": "800000 100000",
        "a/b/memory.max": 8 * GB,
        "a/b/memory.current": 7 * GB,
        "a/b/c/memory.max": 4 * GB,
        "a/b/c/memory.current": GB,
        "other/cpu.max": "100000 100000",
    }
    assert limits(V2_MOUNT, "0::/a/b/c\n", files) == (3, GB)


def test_clean_cached_files_are_free_but_shared_memory_is_not(limits):
    stat = f"anon {GB}\nfile {7 * GB}\nshmem {2 * GB}\nfile_dirty {GB}\ninactive_file {3 * GB}\nactive_file {2 * GB}"
    files = {"memory.max": 9 * GB, "memory.high": 8 * GB, "memory.current": 8 * GB, "memory.stat": stat}
    assert limits(V2_MOUNT, "0::/\n", files) == (NO_QUOTA, 4 * GB)


def test_a_starved_group(limits):
    files = {"cpu.max": "20000 100000", "memory.max": GB, "memory.current": 2 * GB}
    assert limits(V2_MOUNT, "0::/\n", files) == (1, 0)


def test_version_1(limits):
    mounts = v1_mount("cpuset") + v1_mount("cpu,cpuacct") + v1_mount("memory") + V2_MOUNT
    files = {
        "cpu,cpuacct/a/cpu.cfs_quota_us": 400000,
        "cpu,cpuacct/a/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/a/b/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/a/b/cpu.cfs_period_us": 100000,
        "memory/m/n/memory.limit_in_bytes": 9223372036854771712,
        "memory/m/memory.limit_in_bytes": 6 * GB,
        "memory/m/memory.usage_in_bytes": 5 * GB,
        "memory/m/memory.stat": f"inactive_file 0\ntotal_inactive_file {2 * GB}\ntotal_active_file {GB}",
    }
    assert limits(mounts, "5:cpuset:/x\n4:cpu,cpuacct:/a/b\n3:memory:/m/n\n0::/\n", files) == (4, 4 * GB)


def test_version_1_in_a_container(limits):
    mounts = v1_mount("cpu", "/docker/1f") + v1_mount("memory", "/docker/1f")
    files = {
        "cpu/job/cpu.cfs_quota_us": 200000,
        "cpu/job/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/memory.usage_in_bytes": GB,
        "memory/memory.stat": f"hierarchical_memory_limit {3 * GB}",
    }
    assert limits(mounts, "4:cpu:/docker/1f/job\n3:memory:/docker/1f\n", files) == (2, 2 * GB)


def test_garbled_files_set_no_limit(limits):
    files = {"cpu.max": "100000 0", "memory.max": "", "memory.high": "lots"}
    assert limits("\n - \n - cgroup2\n1 2 - cgroup\n" + V2_MOUNT, "\n:\nx\n0::\n", files) == (NO_QUOTA, MACHINE)


def run_on(sanitized, cpus, **environment):
    command = ["taskset", "-c", cpus, sanitized / "tests/host_limits"]
    return [int(x) for x in subprocess.check_output(command, env=os.environ | environment).split()]


def test_this_machine(sanitized):
    threads, _, memory = run_on(sanitized, str(min(os.sched_getaffinity(0))))
    assert threads == 1
    assert 0 < memory <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
@pytest.mark.parametrize(("topology", "cores"), [("core:4 pu:2", 1), ("core:8 pu:1", 2)])
def test_siblings_share_a_core(sanitized, topology, cores):
    threads, quota, _ = run_on(sanitized, "0,1", HWLOC_SYNTHETIC=topology, HWLOC_THISSYSTEM="1")
    assert threads == min(cores, quota)
