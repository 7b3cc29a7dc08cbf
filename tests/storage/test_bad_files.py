import copy
import functools
import itertools
import json
import operator
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import sympy

import geomsindy as gs
from geomsindy.storage import files

FIXTURES = Path(__file__).parent / "fixtures"
WHOLE = (FIXTURES / "sindy-1.json").read_bytes()


def load_bytes(content, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    return gs.load(tmp_path / "model.json")


def changed(document, place, value):
    """The document with `value` at `place`. An Ellipsis removes what is there."""
    holder = document = copy.deepcopy(document)
    for key in place[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return json.dumps(document).encode()


BAD_FILES = {
    "empty": (b"", "truncated"),
    "half": (WHOLE[: len(WHOLE) // 2], "truncated"),
    "inside a letter": (WHOLE[: WHOLE.index("θ".encode()) + 1], "truncated"),
    "pickle": (pickle.dumps({"format": "geomsindy"}), "not a geomsindy model"),
    "table": (b"t,x\n0,1\n", "not a geomsindy model"),
    "other JSON": (b'{"cells": [], "version": 1}', "not a geomsindy model"),
    "list": (b"[1, 2]", "not a geomsindy model"),
    "deep lists": (b"[" * 10**6, "nested too deeply"),
    "deep objects": (b'{"a":' * 100 + b"1" + b"}" * 100, "nested too deeply"),
    "newer": (b'{"format": "geomsindy", "version": 3, "new": 1}', "newer than 2. Upgrade"),
    "NaN": (WHOLE.replace(b"-9.81", b"NaN"), "NaN, which is not standard JSON"),
    "overflow": (WHOLE.replace(b"-9.81", b"1e999"), r"sin\(θ\).value must be a finite number"),
    "long number": (WHOLE.replace(b"-9.81", b"9" * 10**5), "100,000 digits"),
    "repeated key": (WHOLE.replace(b'"version": 1', b'"version": 1, "version": 1'), "'version' twice"),
    "large": (WHOLE + b" " * files.MAX_BYTES, "over the limit of 16 MB"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_file_that_is_no_model_names_itself_and_the_cause(name, tmp_path):
    content, complaint = BAD_FILES[name]
    with pytest.raises(ValueError, match=f"Cannot load .*model.json.*{complaint}"):
        load_bytes(content, tmp_path)


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        (["version"], "1", "version must be a whole number"),
        (["version"], 0, "version must be 1"),
        (["kind"], "Path", "kind must be one of"),
        (["result", "terms"], ..., "result lacks 'terms'"),
        (["result", "extra"], 1, "unknown key 'extra'"),
        (["result", "names"], ["u", "v"], "Duplicate name 'u'"),
        (["result", "terms", 3], "θ", "lists a term twice"),
        (["result", "terms"], ["θ"] * 50_001, "over the limit of 50,000"),
        (["result", "fit", "coefficients", "θ"], ..., "coefficients lacks 'θ'"),
        (["result", "fit", "coefficients", "θ", "θ**9"], {}, r"unknown key 'θ\*\*9'"),
        (["result", "fit", "diagnostics", "error"], -1, "error must be a number from 0"),
        (["result", "fit", "diagnostics", "converged"], 1, "converged must be true or false"),
        (["result", "method", "basis"], {"type": "pathlib.Path"}, "basis.type must be one of geomsindy's"),
        (["result", "method", "nloops"], -1, "method is not valid: nloops must be at least 0"),
        (["result", "method"], {"type": "RK4"}, "method must be a SINDy"),
    ],
)
def test_a_malformed_entry_is_named(place, value, complaint, tmp_path):
    with pytest.raises(ValueError, match=complaint):
        load_bytes(changed(json.loads(WHOLE), place, value), tmp_path)


def test_a_small_file_cannot_ask_for_huge_arrays(tmp_path):
    document = json.loads(WHOLE)
    document["result"] |= {"names": [f"x{i}" for i in range(5000)], "terms": [str(i) for i in range(40_000)]}
    with pytest.raises(ValueError, match="over the limit of 100,000,000"):
        load_bytes(json.dumps(document).encode(), tmp_path)


def test_a_term_is_never_run(tmp_path):
    marker = tmp_path / "marker"
    code = json.dumps(f"open({str(marker)!r}, 'w')").encode()
    with pytest.raises(ValueError, match="not one of the known functions"):
        load_bytes(WHOLE.replace('"θ**3"'.encode(), code), tmp_path)
    assert not marker.exists()


def places(value, place=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*place, key)
        yield from places(child, (*place, key))


def at(document, place):
    return functools.reduce(operator.getitem, place, document)


# Collections that may have any number of members, so that one with fewer is another valid model.
ANY_LENGTH = re.compile(
    r"fit/(coefficients/[^/]*|forces/[^/]*|correlations|starts)|terms|force_terms|holds|angles|actions"
    r"|parameters/\d/dimensions|(fit/)?diagnostics/(warnings|notes|angle_units)|diagnostics/noise"
)


def is_another_model(document, place, value):
    """Whether the format allows `value` at `place`: a number for a number, text for text, or a shorter collection."""
    before, path = at(document, place), "/".join(map(str, place[1:]))
    if value is ...:
        return bool(ANY_LENGTH.fullmatch(path.rpartition("/")[0])) or path == "fit/diagnostics/angle_units"
    if isinstance(value, list | dict):
        return type(value) is type(before) and bool(ANY_LENGTH.fullmatch(path))
    return type(before) is str if isinstance(value, str) else type(before) in (int, float) or path.endswith("horizon")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.json")), ids=lambda path: path.stem)
def test_every_wrong_entry_is_refused_unless_it_makes_another_valid_model(path, tmp_path):
    document = json.loads(path.read_bytes())
    if "alternatives" in document["result"]:
        document["result"]["alternatives"] = []
    for place, value in itertools.product(places(document), (..., "x", -(10**30), [[1]], {}, True)):
        if repr(at(document, place)) == repr(value):
            continue
        try:
            result = load_bytes(changed(document, place, value), tmp_path)
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            continue
        assert str(result) and result._repr_latex_()
        if "method" in place:
            # An argument is valid if its constructor takes it, and then it must not be lost.
            gs.save(result, tmp_path / "again.json")
            assert gs.load(tmp_path / "again.json").method == result.method
            assert value is ... or not isinstance(at(document, place), bool) or value is True, place
        else:
            assert (
                isinstance(at(document, place), bool) if value is True else is_another_model(document, place, value)
            ), (place, value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_a_windows_editor_saved_again(encoding, tmp_path):
    content = WHOLE.decode().replace("\n", "\r\n").encode(encoding)
    assert str(load_bytes(content, tmp_path)) == str(load_bytes(WHOLE, tmp_path))


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(step, tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    path, result = tmp_path / "model.json", gs.load(FIXTURES / "sindy-1.json")
    path.write_text("old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match=r"No space left.*model\.json"):
        gs.save(result, path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("model.json", "old")]


def test_a_term_that_would_not_load_again_is_refused_before_writing(tmp_path):
    term = sympy.Symbol("x0")
    for _ in range(20):
        term = sympy.sin(term)
    x = np.linspace(0.1, 1, 50)
    result = gs.identify(gs.TrainingData(x, 2 * x), gs.SINDy(gs.CustomBasis(["x0", term])))
    (tmp_path / "model.json").write_text("old")
    with pytest.raises(ValueError, match=r"Cannot save.*nested too deeply"):
        gs.save(result, tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and permission bits")
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(mode=0o600)
    link.symlink_to(target)
    gs.save(gs.load(FIXTURES / "sindy-1.json"), str(link))
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert gs.load(target).names == ("θ", "θ rate")


def test_wrong_arguments(tmp_path):
    result = gs.load(FIXTURES / "sindy-1.json")
    with pytest.raises(TypeError, match=r"Call save\(result, path\)"):
        gs.save("model.json", result)
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        gs.save(result, tmp_path / "missing" / "model.json")
    with pytest.raises(FileNotFoundError):
        gs.load(tmp_path / "model.json")
