"""Mutation testing for the rules: mutates each one in turn, and lists the mutations that no test catches.

    pytest -p tests.helpers.mutation tests [--rules suites/host/test_gpu --rules suites/rules/nccl] [--caught FILE]

A rule is a top-level function or a method, in suites/ or seatrial/tools/, that takes `Findings`, or returns findings, a
severity or a job's cause. After a test passes, it is rerun for each mutation that would have changed its course. Only
code that runs in the test's own process counts. A line that ends in `# no break` is not mutated.

With `--caught`, runs add up: the file keeps what was caught, which is tried again only if its rule has changed.
"""

import __future__

import ast
import builtins
import copy
import functools
import gc
import hashlib
import importlib
import re
import signal
import time
import types
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers.needs import CHECKOUT

SOURCE = ("suites", "seatrial/tools")
_VERDICT_TYPES = re.compile(r"Finding|\b(Status|Symptom|Unmet|CheckResult|Triage|Origin|Sign)\b")
OTHER_SEVERITY = {"fail": "warn", "warn": "fail", "unknown": "warn"}
SLOWEST_TEST_SECONDS = 5
#: Mutations are known by their position in this list.
_MUTATIONS = []
_REACHED, _TRIED = set(), set()


@dataclass
class Mutation:
    rule: types.FunctionType
    tree: ast.FunctionDef
    node: ast.expr
    replacement: ast.expr
    what: str
    #: The value that a condition is given. Where it has that value anyway, the mutation changes nothing.
    forced: bool | None = None
    caught: bool = False
    was_reached: bool = False

    @property
    def file(self):
        return _path_of(self.rule.__code__.co_filename).relative_to(CHECKOUT)

    def mutated(self):
        return copy.deepcopy(self.tree, {id(self.node): self.replacement})

    def digest(self):
        return hashlib.sha256(f"{self.file} {ast.dump(self.mutated())}".encode()).hexdigest()[:16]

    def __str__(self):
        return f"{self.file}:{self.node.lineno}: {self.what}"


@functools.cache
def _path_of(filename):
    return Path(filename).resolve()


def _compiled(tree, rule):
    module = ast.fix_missing_locations(ast.Module([tree], []))
    code = compile(module, rule.__code__.co_filename, "exec", __future__.annotations.compiler_flag)
    return next(each for each in code.co_consts if isinstance(each, types.CodeType) and each.co_name == tree.name)


def _is_rule(function):
    returns = ast.unparse(function.returns) if function.returns else ""
    return "Findings" in ast.unparse(function.args) or bool(_VERDICT_TYPES.search(returns))


def _functions(body):
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body)
        elif isinstance(node, ast.FunctionDef):
            yield node


def _is_finding(node):
    return (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and ast.unparse(node.func.value).endswith("findings")
        and node.func.attr in (*OTHER_SEVERITY, "add", "append")
    )


def _other_verdict(attribute):
    owner, name = ast.unparse(attribute.value), attribute.attr
    if owner == "Cause":
        return "APPLICATION" if name == "HARDWARE" else "HARDWARE"
    if owner == "Status" and name in ("FAIL", "WARN"):
        return OTHER_SEVERITY[name.lower()].upper()
    return OTHER_SEVERITY.get(name) if owner == "findings" else None


def _changes(node):
    """Yield the fields of a `Mutation`, from `node` on."""
    if _is_finding(node):
        yield node, ast.Constant(None), f"no {node.func.attr} is reported"
    if isinstance(node, ast.Attribute) and (other := _other_verdict(node)):
        yield node, ast.Attribute(node.value, other, ast.Load()), f"{node.attr} becomes {other}"
    for test in [node.test] if isinstance(node, ast.If) else getattr(node, "ifs", ()):
        is_joined = isinstance(test, ast.BoolOp)
        for part in test.values if is_joined else [test]:
            for value in [isinstance(test.op, ast.And)] if is_joined else [True, False]:
                # Still evaluate the condition, because it may bind a name.
                forced = ast.Subscript(ast.Tuple([part, ast.Constant(value)], ast.Load()), ast.Constant(1), ast.Load())
                yield part, forced, f"`{ast.unparse(part)[:70]}` is always {value}", value


def _reach(numbers, value):
    _REACHED.update(n for n in numbers if _MUTATIONS[n].forced is None or _MUTATIONS[n].forced is not bool(value))
    return value


class _Watcher(ast.NodeTransformer):
    """Passes the value of each node that has mutations through `_reach`."""

    def visit(self, node):
        node = self.generic_visit(node)
        if numbers := getattr(node, "mutations", None):
            return ast.Call(ast.Name("_reach", ast.Load()), [ast.Constant(numbers), node], [])
        return node


def _watch(rule, tree, lines):
    tree.decorator_list = []
    for change in [change for statement in tree.body for node in ast.walk(statement) for change in _changes(node)]:
        if not lines[(node := change[0]).lineno - 1].endswith("# no break"):
            node.mutations = (*getattr(node, "mutations", ()), len(_MUTATIONS))
            _MUTATIONS.append(Mutation(rule, tree, *change))
    rule.__code__ = _compiled(_Watcher().visit(copy.deepcopy(tree)), rule)


def pytest_addoption(parser):
    parser.addoption("--rules", action="append", default=[], help="Mutate only files with this path prefix.")
    parser.addoption("--caught", type=lambda name: Path(name).resolve(), help="Keep the caught mutations in this file.")


def pytest_collection_finish(session):
    options, builtins._reach = session.config.option, _reach
    files = sorted(path.relative_to(CHECKOUT) for folder in SOURCE for path in (CHECKOUT / folder).rglob("*.py"))
    files = [file for file in files if str(file).startswith(tuple(options.rules) or "")]
    for file in files:
        name = ".".join(file.with_suffix("").parts).removeprefix("seatrial.").removesuffix(".__init__")
        importlib.import_module(f"seatrial.{name}")
    functions = (each for each in gc.get_objects() if type(each) is types.FunctionType)
    loaded = {(_path_of(f.__code__.co_filename), f.__code__.co_firstlineno, f.__code__.co_name): f for f in functions}
    for file in files:
        text = (CHECKOUT / file).read_text()
        for tree in filter(_is_rule, _functions(ast.parse(text).body)):
            _watch(loaded[CHECKOUT / file, [*tree.decorator_list, tree][0].lineno, tree.name], tree, text.splitlines())
    if options.caught and options.caught.exists():
        earlier = {line.split()[0] for line in options.caught.read_text().splitlines()}
        for each in _MUTATIONS:
            each.caught = each.digest() in earlier


def _fails(call):
    signal.signal(signal.SIGALRM, lambda *arguments: pytest.fail("it never ends"))
    signal.alarm(20 * SLOWEST_TEST_SECONDS)
    try:
        call()
    except (Exception, SystemExit, pytest.fail.Exception):
        return True
    finally:
        signal.alarm(0)
    return False


def _uncaught():
    return [number for number in sorted(_REACHED) if not _MUTATIONS[number].caught]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _REACHED.clear()
    result = yield
    if not any(_way(item, number) not in _TRIED for number in _uncaught()):
        return result
    # Rerun it unmutated first: a test that is slow, or fails when repeated, proves nothing.
    _REACHED.clear()
    started = time.process_time()
    if _fails(item.runtest) or time.process_time() - started > SLOWEST_TEST_SECONDS:
        return result
    for way, each in {_way(item, number): _MUTATIONS[number] for number in _uncaught()}.items():
        if way not in _TRIED:
            _TRIED.add(way)
            _try(each, item)
    return result


def _way(item, number):
    """Every planted fault runs every check. One try is enough for those that take the same path through a rule."""
    if item.path.name != "test_planted_faults.py" or "healthy" in item.name:
        return item.nodeid, number
    return number, frozenset(other for other in _REACHED if _MUTATIONS[other].rule is _MUTATIONS[number].rule)


def _try(mutation, item):
    rule, original = mutation.rule, mutation.rule.__code__
    rule.__code__ = _compiled(mutation.mutated(), rule)
    mutation.was_reached, mutation.caught = True, _fails(item.runtest)
    rule.__code__ = original
    if mutation.caught and item.config.option.caught:
        with item.config.option.caught.open("a") as file:
            print(mutation.digest(), mutation, "by", item.nodeid[:200], file=file)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"{sum(each.caught for each in _MUTATIONS)} of {len(_MUTATIONS)} mutations were caught")
    for each in _MUTATIONS:
        if not each.caught:
            terminalreporter.line(f"{each}{'' if each.was_reached else ' (no test gets there)'}")
