"""Uses each feature of the kernel that test suites depend on, as the guest's unprivileged user.

`Both` must pass on Debian's kernel too, which shows that a failure is the minimal kernel's.
"""

import ctypes
import fcntl
import mmap
import multiprocessing
import os
import pty
import resource
import select
import signal
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.syscall.restype = ctypes.c_long
# The numbers on x86-64.
CALLS = {
    "shmget": 29,
    "semget": 64,
    "msgget": 68,
    "prctl": 157,
    "futex": 202,
    "io_setup": 206,
    "timer_create": 222,
    "get_mempolicy": 239,
    "mq_open": 240,
    "add_key": 248,
    "inotify_add_watch": 254,
    "timerfd_create": 283,
    "timerfd_settime": 286,
    "signalfd4": 289,
    "inotify_init1": 294,
    "fanotify_init": 300,
    "process_vm_readv": 310,
    "kcmp": 312,
    "seccomp": 317,
    "userfaultfd": 323,
    "membarrier": 324,
    "io_uring_setup": 425,
    "landlock_create_ruleset": 444,
    "cachestat": 451,
}


def call(name, *arguments):
    words = [
        ctypes.c_long(word) if isinstance(word, int) else word for word in arguments
    ]
    result = LIBC.syscall(CALLS[name], *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def buffer(size):
    return ctypes.create_string_buffer(size)


def read(path):
    return Path(path).read_text()


def status_of(work):
    """The wait status of a child that does `work`."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]


class Both(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_epoll_wakes_for_events_timers_signals_files_and_processes(self):
        event = os.eventfd(1)
        timer = call("timerfd_create", time.CLOCK_MONOTONIC, 0)
        call("timerfd_settime", timer, 0, struct.pack("4q", 0, 0, 0, 1000), None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        signals = call("signalfd4", -1, struct.pack("Q", 1 << signal.SIGUSR1 - 1), 8, 0)
        signal.raise_signal(signal.SIGUSR1)
        files, in_create = call("inotify_init1", 0), 0x100
        call("inotify_add_watch", files, bytes(self.directory), in_create)
        (self.directory / "new").touch()
        with subprocess.Popen("true") as child:
            for source in [event, timer, signals, files, os.pidfd_open(child.pid)]:
                with select.epoll() as epoll:
                    epoll.register(source, select.EPOLLIN)
                    self.assertTrue(epoll.poll(60))

    def test_the_calls_of_runtimes_and_databases_succeed(self):
        me, file = os.getpid(), os.open(__file__, os.O_RDONLY)
        for name, *arguments in [
            ("futex", buffer(4), 1, 1),
            ("membarrier", 16, 0),
            ("timer_create", time.CLOCK_PROCESS_CPUTIME_ID, None, buffer(8)),
            ("io_setup", 1, buffer(8)),
            ("io_uring_setup", 1, buffer(120)),
            ("shmget", 0, 4096, 0o600),
            ("semget", 0, 1, 0o600),
            ("msgget", 0, 0o600),
            ("mq_open", b"probe", os.O_CREAT | os.O_RDWR, 0o600, None),
            ("add_key", b"user", b"probe", b"x", 1, -2),
            ("get_mempolicy", buffer(4), None, 0, None, 0),
            ("userfaultfd", 1),
            ("fanotify_init", 0x200, 0),
            ("cachestat", file, buffer(16), buffer(40), 0),
            ("kcmp", me, me, 1, 0, 0),
            ("landlock_create_ruleset", None, 0, 1),
        ]:
            with self.subTest(name):
                call(name, *arguments)

    def test_the_c_library_registered_restartable_sequences(self):
        self.assertGreater(ctypes.c_uint.in_dll(LIBC, "__rseq_size").value, 0)

    def test_a_lock_excludes_another_process(self):
        path = self.directory / "lock"
        for lock in [fcntl.flock, fcntl.lockf]:

            def contend(lock=lock):
                with path.open("w") as other, self.assertRaises(BlockingIOError):
                    lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)

            with path.open("w") as file:
                lock(file, fcntl.LOCK_EX)
                self.assertEqual(status_of(contend), 0)

    def test_files_keep_attributes_and_acls(self):
        entries = [
            (0x01, 6, -1),
            (0x02, 4, 7),
            (0x04, 4, -1),
            (0x10, 4, -1),
            (0x20, 0, -1),
        ]
        acl = struct.pack("I", 2) + b"".join(
            struct.pack("HHi", *entry) for entry in entries
        )
        for place in [self.directory, "/dev/shm"]:
            with tempfile.NamedTemporaryFile(dir=place) as file:
                for name, value in [
                    ("user.probe", b"x"),
                    ("system.posix_acl_access", acl),
                ]:
                    os.setxattr(file.name, name, value)
                    self.assertEqual(os.getxattr(file.name, name), value)

    def test_memory_can_be_shared_sealed_and_given_back(self):
        file = os.memfd_create("probe", os.MFD_ALLOW_SEALING)
        os.write(file, b"x")
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
        self.assertRaises(PermissionError, os.write, file, b"x")
        memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
        memory[0] = 1
        for advice in [mmap.MADV_HUGEPAGE, mmap.MADV_FREE, mmap.MADV_DONTNEED]:
            memory.madvise(advice)
        self.assertEqual(memory[0], 0)
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(abs, [-1, -2]), [1, 2])

    def test_a_debugger_can_read_memory(self):
        source, copy = ctypes.create_string_buffer(b"probe"), buffer(6)
        vectors = [
            struct.pack("PN", ctypes.addressof(end), 6) for end in [copy, source]
        ]
        call("process_vm_readv", os.getpid(), vectors[0], 1, vectors[1], 1, 0)
        self.assertEqual(copy.value, b"probe")

    def test_a_terminal_ends_lines_its_own_way(self):
        outer, inner = pty.openpty()
        os.write(inner, b"\n")
        self.assertEqual(os.read(outer, 2), b"\r\n")

    def test_servers_listen_on_each_loopback(self):
        for family, address in [
            (socket.AF_UNIX, "\0probe"),
            (socket.AF_INET, ("127.0.0.1", 0)),
            (socket.AF_INET6, ("::1", 0)),
        ]:
            with socket.socket(family) as server, socket.socket(family) as client:
                server.bind(address)
                server.listen()
                client.connect(server.getsockname())
                client.send(b"!", socket.MSG_OOB)
                with server.accept()[0] as peer:
                    select.select([], [], [peer], 60)
                    self.assertEqual(peer.recv(1, socket.MSG_OOB), b"!")
        self.assertIn((1, "lo"), socket.if_nameindex())

    def test_scripts_and_32_bit_programs_run(self):
        base, exit_7 = 0x8048000, bytes.fromhex("b801000000 bb07000000 cd80")
        header = struct.pack(
            "<2H5I6H", 2, 3, 1, base + 84, 52, 0, 0, 52, 32, 1, 0, 0, 0
        )
        segment = struct.pack("<8I", 1, 0, base, base, 96, 96, 5, 4096)
        elf = b"\x7fELF\1\1\1".ljust(16, b"\0") + header + segment + exit_7
        for name, content in [("script", b"#!/bin/sh\nexit 7\n"), ("elf", elf)]:
            (self.directory / name).write_bytes(content)
            (self.directory / name).chmod(0o755)
            self.assertEqual(subprocess.call(self.directory / name), 7)

    def test_a_crash_dumps_core(self):
        def crash():
            os.chdir(self.directory)
            resource.setrlimit(resource.RLIMIT_CORE, (1 << 16, 1 << 16))
            os.abort()

        status_of(crash)
        self.assertEqual((self.directory / "core").read_bytes()[:4], b"\x7fELF")

    def test_a_seccomp_filter_kills(self):
        def confine():
            no_new_privileges, kill_all = 38, struct.pack("HBBI", 6, 0, 0, 0x80000000)
            program = ctypes.create_string_buffer(kill_all)
            call("prctl", no_new_privileges, 1, 0, 0, 0)
            call("seccomp", 1, 0, struct.pack("HP", 1, ctypes.addressof(program)))

        self.assertEqual(os.WTERMSIG(status_of(confine)), signal.SIGSYS)

    def test_every_kind_of_namespace_exists(self):
        kinds = {"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"}
        self.assertEqual(kinds - set(os.listdir("/proc/self/ns")), set())

    def test_monitors_find_their_figures(self):
        cgroup = "/sys/fs/cgroup" + read("/proc/self/cgroup").strip().removeprefix(
            "0::"
        )
        for path, words in [
            ("/proc/self/smaps_rollup", "Pss:"),
            ("/proc/self/io", "read_bytes:"),
            ("/proc/self/schedstat", " "),
            ("/proc/thread-self/children", ""),
            ("/proc/meminfo", "Hugepagesize:"),
            ("/proc/vmstat", "pswpin"),
            ("/proc/swaps", "Filename"),
            ("/proc/diskstats", "vda"),
            ("/proc/net/tcp6", "local_address"),
            ("/proc/sys/kernel/random/boot_id", "-"),
            ("/sys/devices/system/cpu/cpu0/topology/core_id", "0"),
            ("/sys/fs/cgroup/cgroup.controllers", "cpuset"),
            (f"{cgroup}/cpu.max", "max"),
            (f"{cgroup}/memory.stat", "anon"),
            (f"{cgroup}/pids.events", "max"),
        ]:
            with self.subTest(path):
                self.assertIn(words, read(path))


class Minimal(unittest.TestCase):
    def test_this_is_the_minimal_kernel(self):
        self.assertRegex(os.uname().release, "-healhost$")
        self.assertIn("(healhost@healhost)", read("/proc/version"))

    def test_netlink_lists_a_listening_socket(self):
        """Debian's kernel has this as a module, which no image loads."""
        sock_diag, by_family, dump, listening = 4, 20, 0x301, 1 << 10
        header = struct.pack("IHHII", 72, by_family, dump, 0, 0)
        query = struct.pack("BBxxI48x", socket.AF_INET, socket.IPPROTO_TCP, listening)
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, sock_diag) as netlink,
        ):
            netlink.send(header + query)
            (port,) = struct.unpack_from("!H", netlink.recv(4096), 20)
            self.assertEqual(port, server.getsockname()[1])


class Firecracker(unittest.TestCase):
    def test_vmgenid_drives_a_device(self):
        self.assertTrue(list(Path("/sys/bus/platform/drivers/vmgenid").glob("*:*")))

    def test_timers_are_finer_than_a_tick(self):
        self.assertEqual(time.clock_getres(time.CLOCK_MONOTONIC), 1e-9)

    def test_kvm_gives_a_clock(self):
        clocks = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
        self.assertIn("kvm-clock", read(clocks))


if __name__ == "__main__":
    unittest.main()
