"""A function that has travelled as source gives what it gives where it was made."""

import importlib
import itertools
import linecache
import sys
import textwrap
import types

import pytest

from nasop import SpecError
from nasop.client.function_source import Origins, write_module
from nasop.store.code import pack_code

_serial = itertools.count()


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs a text as a module of the user's own, beside others, and gives its `objective`."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(text, **modules):
        name = f"script_{next(_serial)}"
        for each, source in {name: text, **modules}.items():
            (tmp_path / f"{each}.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        return importlib.import_module(name).objective

    yield run
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)
    linecache.clearcache()


def arrived(text):
    sys.modules["arrived"] = module = types.ModuleType("arrived")
    try:
        exec(compile(text, "arrived", "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules["arrived"]
    return module.objective


HELPERS = """
    import math as np
    SCALE = 100
    def max(a, b): return "not the built-in"
    def scaled(x): return np.floor(x * SCALE), max(1, 2)
"""
TRAVELLERS = {
    "imports": """
        import os.path, xml.dom.minidom
        import numpy as np
        from math import sqrt as root
        from numpy import float32, tanh
        from random import Random, seed
        def objective(x: "Unknown") -> np.ndarray:
            import json
            page = xml.dom.minidom.parseString("<a/>").toxml()
            return root(x), np.linalg.norm([x]), tanh(float32(x)), page, callable(seed), Random
    """,
    "present values": """
        import logging, pathlib
        RATE = 1
        def objective(x, early=RATE, *, late=[RATE]):
            return RATE, early, late, ODD, log.name, __name__
        RATE = 2
        log = logging.getLogger("mine")
        ODD = {(1,): [float("-inf"), b"a", 1j, range(3), {"b", "a"}, pathlib.Path("/d"), ..., abs]}
    """,
    "closures": """
        def counter(count):
            def step():
                nonlocal count
                count += 1
                return count
            return step, lambda: count
        (a, peek), (b, _) = counter(0), counter(10)
        count = "global"
        def objective(x): return a(), a(), b(), peek(), count
    """,
    "own decorators": """
        import functools
        def times(factor):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(*given): return factor * function(*given)
                return wrapper
            return decorate
        MODELS = {}
        def register(function):
            MODELS[function.__name__] = function
            function.tag = "kept"
            return function
        @register
        def small(x): return len(MODELS)
        @times(2)
        @times(3)
        def objective(x): return MODELS["small"](x) + len(small.tag + objective.__name__)
    """,
    "packages' decorators": """
        import contextlib, functools
        SIZE = 7
        def logged(function):
            @functools.wraps(function)
            def wrapper(x): return ["logged", function(x)]
            return wrapper
        @functools.lru_cache(maxsize=SIZE)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        @contextlib.contextmanager
        def three(): yield 3
        @logged
        @functools.cache
        def objective(x):
            with three() as y: return fib(x + y), fib.cache_info().maxsize
    """,
    "classes": """
        import abc, dataclasses, enum, typing
        WIDTH = 1
        class Kind(enum.Enum):
            A = 1
            B = enum.auto()
        class Pair(typing.NamedTuple):
            a: int
            b: int = 2
        @dataclasses.dataclass
        class Config:
            width: int = WIDTH
            hidden: int = dataclasses.field(default=3, repr=False)
        class Base(abc.ABC):
            rate = 0.1
            def child(self, width=WIDTH): return Child(), width
            def patched(self): return "old"
            @classmethod
            def make(cls): return cls.__name__
        class Child(Base):
            def __repr__(self): return f"child {super().patched()} {self.double}"
            @property
            def double(self): return 2 * self.rate
        WIDTH, Base.rate, Base.added, KIND, make = 5, 0.2, 9, Kind.B, Child.make
        Base.patched = lambda self: "new"
        def objective(x): return Base().child(), Config(), Pair(x), KIND, Base.added, make()
    """,
    "lazy annotations": """
        from __future__ import annotations
        from dataclasses import dataclass, fields
        from typing import ClassVar
        @dataclass
        class Config:
            shared: ClassVar[int] = 1
            own: Missing = 2
        def objective(x: Missing):
            def inner(y: Missing): return y
            return [(each.name, each.type) for each in fields(Config)], inner(x)
    """,
    "a class in a function": """
        def make(depth):
            class Net:
                def size(self): return depth
            return lambda x: Net().size() + x
        objective = make(4)
    """,
    "names that clash": """
        import numpy as np
        from helpers import scaled
        SCALE = 2
        def objective(x): return scaled(x), np.sqrt(SCALE), max(1, 2)
    """,
    "lambdas on one line": """
        a, b, c = lambda x: x + 1, lambda x: x * 5, lambda k: lambda x: x - k
        d = c(1)
        objective = lambda x: (a(x), b(x), d(x), c(2)(x))
    """,
    "partial": """
        from functools import partial
        def train(data, x, *, epochs): return data, x, epochs
        objective = partial(train, "digits", epochs=(1, 2))
    """,
    "one list under two names": """
        SEEN = []
        BOTH = {"seen": SEEN}
        def objective(x):
            global made_later
            made_later = x
            SEEN.append(made_later)
            return BOTH
    """,
    "a package's function": "from math import sqrt as objective",
}


@pytest.mark.parametrize("case", TRAVELLERS)
def test_it_gives_the_same_after_the_journey(script, case):
    objective = script(TRAVELLERS[case], helpers=HELPERS)
    text = write_module(objective, Origins())
    assert write_module(objective, Origins()) == text
    assert "helpers" not in text
    there, here = (repr(each(3)) for each in (arrived(text), objective))
    assert there.replace("{'a', 'b'}", "{'b', 'a'}") == here.replace("{'a', 'b'}", "{'b', 'a'}"), (
        text
    )


def test_the_text_holds_only_what_is_needed_and_no_layout(script):
    text = """
        import json, xml.dom.minidom, numpy as np
        TAGS, UNUSED = {"b", "c", "a"}, open(__file__).close()
        def objective(trial):  # a comment
            return np.sum( TAGS ), xml.dom.minidom
    """
    assert write_module(script(text), Origins()) == textwrap.dedent("""\
        import numpy as np
        import xml
        import xml.dom
        import xml.dom.minidom

        TAGS = set(['a', 'b', 'c'])

        def objective(trial):
            return (np.sum(TAGS), xml.dom.minidom)
        """)


def test_all_that_cannot_travel_is_named_at_once(script, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "not-for-the-manifest")
    text = """
        import io, os, numpy as np, helpers
        X, LONG, LOG, TOKEN = np.zeros(3), list(range(9000)), io.StringIO(), os.environ["HUB_TOKEN"]
        exec("def hidden(): pass")
        class Model:
            def fit(self): return X
        class Settings: pass
        Settings.table = np.ones(2)
        fit = Model().fit
        def load(splits={"test": np.ones(1)}): return LONG, LOG, __file__, globals()
        def objective(x):
            import other
            return Model, Settings, load(), helpers.SCALE, hidden(), TOKEN, fit
    """
    with pytest.raises(SpecError) as refusal:
        write_module(script(text, helpers=HELPERS, other=""), Origins())
    message = str(refusal.value)
    for part in (
        "`X`, of type numpy.ndarray: load it inside the function, or at the top of a module",
        "`splits`, of type numpy.ndarray",
        "`Settings.table`, of type numpy.ndarray",
        "`LONG`, a large list",
        "`LOG`, of type _io.StringIO",
        "`fit`, of type script_",
        "`helpers`, a module of your own",
        "`other`, a module of your own",
        "`hidden`, a function whose source cannot be found",
        "`TOKEN`, which holds the secret $HUB_TOKEN",
        "`__file__`",
        "`globals`",
    ):
        assert part in message
    assert "not-for-the-manifest" not in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("LOOP = []; LOOP.append(LOOP)\ndef objective(x): return LOOP", "holds itself"),
        (
            "import functools\n@functools.singledispatch\ndef objective(x): pass",
            "`objective`, of type function",
        ),
        (
            "def make(base):\n  class A(base): pass\n  return lambda x: A\nobjective = make(int)",
            "`base`, a variable of the function around `A`",
        ),
        ("class A: pass\nclass A: pass\ndef objective(x): return A", "ambiguous"),
    ],
)
def test_what_would_differ_is_refused(script, text, cause):
    with pytest.raises(SpecError, match=cause):
        write_module(script(text), Origins())


def test_a_file_that_was_edited_since_it_ran_is_refused(script, tmp_path):
    objective = script("def objective(x): return x + 1")
    next(tmp_path.glob("*.py")).write_text("def objective(x): return x - 1")
    with pytest.raises(SpecError, match="has changed since it was run"):
        write_module(objective, Origins())


@pytest.mark.parametrize("way", ["code", "files"])
def test_what_goes_along_is_imported(script, tmp_path, way):
    data = "import numpy\nX, LONG = numpy.ones(3), [0] * 20_000\ndef total(): return X.sum()"
    text = """
        import data
        from data import LONG, X as inputs, total
        def objective(x): return total() + len(inputs) + len(data.X) + len(LONG)
    """
    objective = script(text, data=data)
    if way == "code":
        next(tmp_path.glob("script_*.py")).rename(tmp_path / "kept")
        packed = pack_code(tmp_path)
        (tmp_path / "kept").rename(objective.__code__.co_filename)
    origins = Origins(packed) if way == "code" else Origins(files=["data.py"])
    text = write_module(objective, origins)
    assert "from data import X as inputs\nfrom data import total\n" in text
    assert arrived(text)(0) == 20_009
    assert (
        write_module(sys.modules["data"].total, origins) == "from data import total as objective\n"
    )


def test_a_setting_that_was_changed_on_a_module_is_refused(script):
    text = "import cfg\ncfg.SCALE = 100\ndef objective(x): return cfg.SCALE + cfg.SAME"
    objective = script(text, cfg="SCALE = 1\nSAME = 2")
    with pytest.raises(SpecError, match=r"`cfg.SCALE`, which was changed[^`]*$"):
        write_module(objective, Origins(files=["cfg.py"]))


def test_a_secret_in_the_source_itself_is_refused(script, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "not-for-the-manifest")
    with pytest.raises(SpecError, match=r"its source, which holds the secret \$HUB_TOKEN"):
        write_module(script("def objective(x): return b'not-for-the-manifest'"), Origins())
