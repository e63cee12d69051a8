"""Compiled programs on disk save time, and change nothing else."""

import collections
import functools
import json
import os
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from samples import BASE_ESTIMATES, DOZEN
from scipy.special import expit

import jaxord as jo
from jaxord.runtime import cache, programs, signatures
from jaxord.runtime.compilation import compiled

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
PACKAGE = Path(jo.__file__).parent


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, on disk and in memory."""
    monkeypatch.setenv("JAXORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "_kept", collections.OrderedDict())
    return tmp_path / "cache" / "compiled-programs"


def compilations(call):
    """How many programs the call compiles, with only the disk to draw on."""
    events = []

    def record(event, seconds, **details):
        events.append(event)

    programs.forget_all()
    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        call()
    finally:
        jax.monitoring.unregister_event_duration_listener(record)
    return sum(event.endswith("backend_compile_duration") for event in events)


def one_program(link="logit"):
    """A call that needs a single small program, and checks its answer."""
    below = {"logit": expit(0.5), "cloglog": -np.expm1(-np.exp(0.5))}[link]
    found = jo.core.log_probs(np.float32([0.25]), np.float32([0.75]), link=link)
    np.testing.assert_allclose(np.exp(found), [[below, 1 - below]], rtol=1e-5)


def test_a_program_is_compiled_once_and_kept_privately(folder):
    settings = dict(jax.config.values)
    assert [compilations(one_program) for _ in range(2)] == [1, 0]
    (entry,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, entry)] == [0o700, 0o700, 0o600]
    assert dict(jax.config.values) == settings


@pytest.mark.parametrize("word", ["off", "OFF"])
def test_it_can_be_turned_off(word, folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXORD_CACHE", word)
    assert [compilations(one_program) for _ in range(2)] == [1, 1]
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems name other folders")
def test_by_default_it_is_in_the_users_cache_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("JAXORD_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cache.folder() == tmp_path / ".cache" / "jaxord" / "compiled-programs"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert cache.folder() == tmp_path / "other" / "jaxord" / "compiled-programs"


@pytest.mark.parametrize("home", ["a file", "read-only", "unknown"])
def test_an_unusable_home_only_costs_a_compilation(home, folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("JAXORD_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    if home == "unknown":  # as in a container that runs under a bare user number
        monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    else:
        monkeypatch.setenv("HOME", str(path := tmp_path / "home"))
        path.touch() if home == "a file" else path.mkdir(0o500)
    assert compilations(one_program) == 1
    assert {path.name for path in tmp_path.iterdir()} <= {"home"}


def test_a_full_disk_leaves_no_draft(folder, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert compilations(one_program) == 1
    assert not any(folder.iterdir())


def flip_a_bit(entry):
    contents = bytearray(entry.read_bytes())
    contents[len(contents) // 2] ^= 1
    entry.write_bytes(contents)


def swap_in_another_program(entry):
    one_program("cloglog")
    (other,) = set(entry.parent.iterdir()) - {entry}
    other.replace(entry)


SPOILERS = {
    "emptied": lambda entry: entry.write_bytes(b""),
    "cut short": lambda entry: os.truncate(entry, entry.stat().st_size // 2),
    "a flipped bit": flip_a_bit,
    "renamed": swap_in_another_program,
    "whole, but no program": lambda entry: cache.write(entry.stem, b"something else"),
    "open to others": lambda entry: entry.chmod(0o666),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_spoilt_entry_is_replaced(spoiler, folder):
    one_program()
    SPOILERS[spoiler](*folder.iterdir())
    assert [compilations(one_program) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("fault", ["open to others", "another user's"])
def test_a_folder_that_others_could_write_to_is_neither_read_nor_written(fault, folder, monkeypatch):
    cache.write("old", b"contents")
    assert cache.read("old") == b"contents"
    if fault == "open to others":
        folder.chmod(0o777)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.write("new", b"contents")
    assert cache.read("old") is None
    assert [path.stem for path in folder.iterdir()] == ["old"]


def test_a_loaded_program_that_fails_to_run_is_compiled_afresh(folder, monkeypatch):
    def fail(**_):
        raise jax.errors.JaxRuntimeError("NOT_FOUND: Function not found")

    one_program()
    monkeypatch.setattr(programs, "deserialize_and_load", lambda *_: fail)
    assert compilations(lambda: (one_program(), one_program())) == 1


def test_the_least_recently_used_make_room_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    for age, name in enumerate("abc"):
        cache.write(name, bytes(1000))
        os.utime(folder / f"{name}.program", (age, age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    assert cache.read("a")
    cache.write("d", bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


CHANGES = {
    "source": lambda patch: patch.setattr(signatures, "_SOURCE", b"another release"),
    "JAX": lambda patch: patch.setattr(jax, "__version__", "99"),
    "processor": lambda patch: patch.setattr(signatures, "processor_of", lambda _: 0),
    "XLA's flags": lambda patch: patch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_entry_from_another_installation_is_not_used(change, folder, monkeypatch):
    one_program()
    monkeypatch.setattr(signatures, "_machine", signatures._machine.__wrapped__)
    assert compilations(one_program) == 0
    CHANGES[change](monkeypatch)
    assert compilations(one_program) == 1


def test_each_of_jaxs_settings_has_its_own_entry(folder):
    one_program()
    with jax.threefry_partitionable(not jax.config.jax_threefry_partitionable):
        assert compilations(one_program) == 1


def test_the_hash_follows_every_source_file_and_needs_them(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "jaxord", ignore=shutil.ignore_patterns("__pycache__"))
    before = signatures._hash_of_source(copy)
    assert before == signatures._hash_of_source(PACKAGE)
    (copy / "distributions" / "links.py").write_text("")
    assert signatures._hash_of_source(copy) not in (before, None)
    for path in list(copy.rglob("*.py")):
        path.rename(path.with_suffix(".pyc"))
    assert signatures._hash_of_source(copy) is None


def own_function(x):
    return x


@functools.cache
def own_wrapped_function(x):
    return x


class OwnTuple(collections.namedtuple("OwnTuple", "x")):
    def method(self):
        return self.x


@pytest.mark.parametrize(
    "value",
    [
        own_function,
        own_wrapped_function,
        lambda x: x,
        functools.partial(own_function, 1),
        jax.jit(own_function),
        jax.custom_jvp(own_function),
        functools.wraps(jo.core.log_probs)(lambda x: x),
        OwnTuple,
        OwnTuple(1).method,
    ],
    ids=["function", "wrapped", "lambda", "partial", "jit", "custom_jvp", "wraps ours", "class", "method"],
)
def test_a_callers_code_gives_a_program_no_name(value):
    def name(static, given):
        return signatures.Signature.of(jo.core.log_probs, static, given, "tuned").name()

    assert name({"function": jo.core.sample}, jax.tree_util.Partial(jo.core.sample))
    assert name({"function": value}, ()) is None
    assert name({}, jax.tree_util.Partial(value)) is None
    assert name({}, OwnTuple(1.0)) is None
    assert signatures.Signature.of(own_function, {}, (), "tuned").name() is None


def test_a_callers_function_is_never_kept(folder):
    assert compiled()(own_function)(1.0) == 1
    assert not folder.exists()


def test_an_entry_holds_none_of_the_data(folder):
    """The programs for one data set serve another, so they hold nothing that differs between the two."""

    def job(data, formula):
        fit = jo.Model(formula, data).fit("mle")
        return fit.summary(), fit.predict_proba()

    secret = DOZEN.rename(columns={"x": "confidential"}).assign(y=DOZEN.y + 770_000)
    secret["confidential"] = secret.confidential * np.pi
    job(secret, "y ~ confidential")
    contents = b"".join(path.read_bytes() for path in folder.iterdir())
    assert contents
    assert not any(part in contents for part in (b"confidential", b"770001", np.float64(5 * np.pi).tobytes()))
    assert compilations(lambda: job(DOZEN.iloc[::-1].assign(x=DOZEN.x**2), "y ~ x")) == 0


SCRIPT = """
import json, sys
import jax
import jaxord as jo
from samples import DOZEN

with jax.enable_x64(True):
    jax.random.key(0)  # JAX compiles this one for itself
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **details: events.append(event))
model = jo.Model(sys.argv[1], DOZEN)
results = [model.fit(method).summary().estimate.tolist() for method in sys.argv[2:]]
print(json.dumps([results, sum(event.endswith("backend_compile_duration") for event in events)]))
"""


def start(*arguments, path=PACKAGE.parent, **environment):
    environment = os.environ | {"PYTHONPATH": f"{path}{os.pathsep}{Path(__file__).parents[1]}"} | environment
    command = [sys.executable, "-P", "-W", "ignore", "-c", SCRIPT, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """Its estimates, and how many programs it compiled. XLA must have printed nothing."""
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def test_a_new_process_compiles_nothing_and_draws_the_same(folder):
    model = jo.Model("y ~ x", DOZEN)
    fresh = [model.fit(method).summary().estimate.tolist() for method in ("mle", "gibbs")]
    np.testing.assert_allclose(fresh[0], BASE_ESTIMATES, rtol=1e-5)
    assert finish(start("y ~ x", "mle", "gibbs")) == [fresh, 0]


@pytest.mark.slow
def test_processes_that_fill_it_at_once_agree_with_one_that_has_none(folder):
    job = ("y ~ x", "mle", "gibbs", "nuts")
    racing = [start(*job), start(*job), start(*job, JAXORD_CACHE="off")]
    first, second, alone = (finish(process)[0] for process in racing)
    assert first == second == alone
    assert finish(start(*job)) == [alone, 0]


@pytest.mark.slow
def test_it_works_beside_jaxs_own_cache(folder, tmp_path):
    """What JAX loaded from its cache may not survive being saved again."""
    own = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    for place in ("off", str(folder.parent), str(folder.parent)):
        ((estimates,), _) = finish(start("y ~ x", "mle", JAXORD_CACHE=place, **own))
        np.testing.assert_allclose(estimates, BASE_ESTIMATES, rtol=1e-5)


@pytest.mark.slow
def test_a_zipped_package_keeps_nothing(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "jaxord.zip", "w") as archive:
        for path in PACKAGE.rglob("*.py"):
            archive.write(path, path.relative_to(PACKAGE.parent))
    ((estimates,), _) = finish(start("y ~ x", "mle", path=tmp_path / "jaxord.zip"))
    np.testing.assert_allclose(estimates, BASE_ESTIMATES, rtol=1e-5)
    assert not folder.exists()
