"""Records each test of pytest and unittest in healhost's report, and can leave tests out.

Python imports this as it starts, through a .pth file. It imports neither runner, prints nothing,
and lets no error of its own reach the check.
"""

import os
import sys

# Importing `typing` would slow every start of Python, and 3.6 evaluates unquoted annotations.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

VARIABLE = "HEALHOST_TEST_REPORT"


def harmless(function: "Callable[..., Any]") -> "Callable[..., Any]":
    def call(*args: object) -> "Any":
        try:
            return function(*args)
        except Exception:  # noqa: BLE001 - no error of this hook may reach the check
            return None

    return call


def only_tests() -> "list[str]":
    """The tests that a probe runs, without their parameters. With none, all are run."""
    try:
        with open("@ONLY_TESTS@", encoding="utf-8") as names:
            return [name.split("[")[0].strip() for name in names]
    except OSError:
        return []


class Run:
    """One run of a runner. A run that one of its tests starts is not recorded."""

    active: "Run | None" = None

    @classmethod
    def begin(cls, runner: str, owner: object) -> "Run | None":
        # tox removes variables that it does not know.
        path = os.environ.get(
            VARIABLE, "@REPORT@" if "TOX_ENV_NAME" in os.environ else ""
        )
        if path and cls.active is None:
            cls.active = cls(runner, owner, path)
            os.environ[VARIABLE] = ""
            return cls.active
        return None

    def __init__(self, runner: str, owner: object, path: str) -> None:
        self.runner, self.owner, self.path = runner, owner, path
        self.pid, self.directory = os.getpid(), os.getcwd()
        self.tests: list[dict[str, object]] = []

    def add(
        self, name: str, outcome: str, file: object = None, reason: object = ""
    ) -> None:
        test: dict[str, object] = {
            "name": name.encode("utf-8", "replace").decode(),
            "outcome": outcome,
        }
        if file:
            reason = str(reason).encode("utf-8", "replace").decode()
            test["skip"] = [os.path.relpath(str(file), self.directory), reason]
        self.tests.append(test)

    def end(self) -> None:
        import json

        Run.active = None
        os.environ[VARIABLE] = self.path
        if os.getpid() == self.pid:
            line = json.dumps({"runner": self.runner, "tests": self.tests}) + "\n"
            # One write, so that runs in parallel do not mix their lines.
            with open(self.path, "ab", buffering=0) as report:
                report.write(line.encode())


class PytestPlugin:
    def __init__(self, config: "Any", run: Run) -> None:
        self.config, self.run = config, run
        self.reports: list[Any] = []

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.passed:
            self.reports.append(report)

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.when == "call" or not report.passed:
            self.reports.append(report)

    def pytest_unconfigure(self) -> None:
        harmless(self.end)()

    def end(self) -> None:
        # A test whose teardown fails has not passed.
        torn = {it.nodeid for it in self.reports if it.failed and it.when == "teardown"}
        seen = set()
        for report in self.reports:
            if report.nodeid in torn and not hasattr(report, "context"):
                if report.nodeid not in seen:
                    self.run.add(
                        self.config.cwd_relative_nodeid(report.nodeid), "failed"
                    )
                seen.add(report.nodeid)
            else:
                self.add(report)
        self.run.end()

    def add(self, report: "Any") -> None:
        name = self.config.cwd_relative_nodeid(report.nodeid)
        if hasattr(report, "context"):
            name += f"[{report.head_line[len(report.location[2]) :].strip()}]"
        if report.failed and report.when != "collect":
            self.run.add(name, "failed")
        elif report.failed:
            self.run.add(name or ".", "error" if name in ("", ".") else "broken")
        elif hasattr(report, "wasxfail"):
            file = os.path.join(self.run.directory, name.split("::")[0])
            self.run.add(
                name, "skipped", file, report.wasxfail.replace("reason: ", "", 1)
            )
        elif report.skipped and isinstance(report.longrepr, (tuple, list)):
            file, _, reason = report.longrepr
            self.run.add(name, "skipped", file, reason.replace("Skipped: ", "", 1))
        elif report.passed or report.skipped:
            self.run.add(name, report.outcome)


def without_directories(node_id: str) -> str:
    """Where pytest starts decides how it spells a file's path."""
    file, separator, test = node_id.partition("::")
    return os.path.basename(file) + separator + test


class PytestFilter:
    def __init__(self, names: "list[str]") -> None:
        self.names = {without_directories(name) for name in names}
        self.files = {name.split("::")[0] for name in self.names}

    def pytest_collection_modifyitems(self, items: "list[Any]") -> None:
        def is_wanted(item: "Any") -> bool:
            parts = without_directories(item.nodeid.split("[")[0]).split("::")
            return any(
                "::".join(parts[: n + 1]) in self.names for n in range(len(parts))
            )

        items[:] = filter(is_wanted, items)


class PytestFileFilter(PytestFilter):
    """Also spares importing the other test files. It needs pytest 7."""

    def pytest_ignore_collect(self, collection_path: "Any") -> "bool | None":
        name = collection_path.name
        is_test_file = collection_path.match("test_*.py") or name.endswith("_test.py")
        return True if is_test_file and name not in self.files else None


def pytest_configure(config: "Any") -> None:
    run = harmless(Run.begin)("pytest", config)
    if run:
        config.pluginmanager.register(PytestPlugin(config, run))
    names = only_tests()
    # Under xdist, it is the workers that collect.
    if names and (run or hasattr(config, "workerinput")):
        is_recent = hasattr(sys.modules.get("pytest"), "version_tuple")
        plugin = PytestFileFilter if is_recent else PytestFilter
        config.pluginmanager.register(plugin(names))


def hook_pytest(config: "Any") -> None:
    config.default_plugins += (__name__,)


def unittest_name(test: "Any") -> "tuple[str, str]":
    """A test's name, and its outcome if it is among the failures."""
    name = test.id()
    if type(test).__name__ == "_SubTest":
        parent = test.test_case.id()
        return f"{parent}[{name[len(parent) :].strip()}]", "failed"
    if type(test).__name__ == "_ErrorHolder":
        fixture, _, place = name.rstrip(")").partition(" (")
        return place, "broken" if fixture.startswith("setUp") else "error"
    if name.startswith("unittest.loader."):
        module = test._testMethodName
        # For a module that the command names, the loader keeps only the last part.
        for parts in (word.replace("/", ".").split(".") for word in sys.argv[1:]):
            if module in parts[1:] and "" not in parts:
                module = ".".join(parts[: parts.index(module) + 1])
        # Discovery imports every package, and those that hold no tests owe none.
        return module, "broken" if module.split(".")[-1].startswith("test") else "error"
    return name, "failed"


def end_unittest(run: Run, result: "Any") -> None:
    failed = [
        test for test, _ in result.failures + result.errors
    ] + result.unexpectedSuccesses
    # A test that fails, and then fails to tear down, is listed twice.
    for test in {id(test): test for test in failed}.values():
        run.add(*unittest_name(test))
    expected = [(test, "expectedFailure") for test, _ in result.expectedFailures]
    for test, reason in result.skipped + expected:
        module = sys.modules.get(type(getattr(test, "test_case", test)).__module__)
        run.add(
            unittest_name(test)[0], "skipped", getattr(module, "__file__", None), reason
        )
    run.end()


def hook_unittest(module: "Any") -> None:
    def observe(method: str, observer: "Callable[..., Any]") -> None:
        original = getattr(module.TestResult, method)

        def observed(result: object, *args: object, **keywords: object) -> "Any":
            harmless(observer)(result, *args)
            return original(result, *args, **keywords)

        setattr(module.TestResult, method, observed)

    def passed(result: object, test: object) -> None:
        if Run.active and Run.active.owner is result:
            Run.active.add(unittest_name(test)[0], "passed")

    def subtest_ended(
        result: object, _: object, subtest: object, error: object
    ) -> None:
        if not error:
            passed(result, subtest)

    def stopped(result: object) -> None:
        if Run.active and Run.active.owner is result:
            end_unittest(Run.active, result)

    observe("startTestRun", lambda result: Run.begin("unittest", result))
    observe("addSuccess", passed)
    observe("addSubTest", subtest_ended)
    observe("stopTestRun", stopped)


def hook_unittest_suite(module: "Any") -> None:
    names = [f".{name}." for name in only_tests()]
    original = module.TestSuite.run

    def is_wanted(test: "Any") -> bool:
        if isinstance(test, module.BaseTestSuite):
            return True
        own = f".{test.id()}."
        return own.startswith(".unittest.loader.") or any(it in own for it in names)

    def leave_out(suite: "Any", result: object) -> None:
        if Run.active and Run.active.owner is result:
            suite._tests = list(filter(is_wanted, suite._tests))

    def run(suite: object, result: object, *args: object, **keywords: object) -> "Any":
        harmless(leave_out)(suite, result)
        return original(suite, result, *args, **keywords)

    if names:
        module.TestSuite.run = run


HOOKS = {
    "_pytest.config": hook_pytest,
    "unittest.result": hook_unittest,
    "unittest.suite": hook_unittest_suite,
}


class Finder:
    """Calls each hook once its module has been imported."""

    @classmethod
    def find_spec(
        cls, name: str, path: "Any" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in HOOKS:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        class Loader(SourceFileLoader):
            def exec_module(self, module: "Any") -> None:
                super().exec_module(module)
                harmless(HOOKS[name])(module)

        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = Loader(name, spec.origin)
            return spec
        return None


sys.meta_path.insert(0, Finder)
