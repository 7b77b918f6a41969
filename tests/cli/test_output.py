"""No command replaces an input, mixes chains, or leaves half of a set of outputs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from getdist import loadMCSamples

from cobaya_ksz import load_measurement
from cobaya_ksz.cli import main
from cobaya_ksz.errors import InputError
from cobaya_ksz.io.archive import read_archive, write_archive
from cobaya_ksz.io.output_files import staged_outputs


def contents(folder):
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path, example, monkeypatch):
    """The working folder, with a copy of the example."""
    for path in example.parent.glob("bandpowers*"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def refusal(folder, capsys):
    """The message of a forced fit, which must fail and change no file."""

    def run(prefix, *words):
        before = contents(folder)
        assert main(["fit", "bandpowers.yaml", "-o", prefix, "--force", *words]) == 2
        assert contents(folder) == before
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("table", ["bandpowers_cross_spectrum", "bandpowers_galaxy_spectrum"])
def test_fit_keeps_its_tables(refusal, table):
    assert "would replace the input" in refusal(table)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_fit_keeps_an_input_behind_a_link(refusal, link):
    link("bandpowers.yaml", "out.ranges")
    assert "would replace the input" in refusal("out")


def test_fit_keeps_its_joint_covariance(refusal):
    np.savetxt("joint.txt", load_measurement("bandpowers.yaml").covariance)
    assert "would replace the input" in refusal("joint", "--joint-covariance", "joint.txt")


@pytest.mark.parametrize(
    ("other", "prefix"),
    [
        ("run.1.txt", "run"),
        ("run_12.txt", "run"),
        ("run.updated.yaml", "run"),
        ("run[a].1.txt", "run[a]"),
        ("run.paramnames", "run_2"),
        ("run.updated.yaml", "run.1"),
    ],
)
def test_fit_stays_out_of_another_chain(refusal, other, prefix):
    Path(other).write_text("1 0 0.8\n")
    assert "getdist would read" in refusal(prefix)


def test_a_chain_is_replaced_whole_or_not_at_all(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("getdist.make_cache_dir", lambda: None)  # the cache then lies beside the chain
    Path("run_1_notes.txt").write_text("no part of a chain")
    words = ["fit", "bandpowers.yaml", "-o", "run", "--samples", "1000"]
    assert main(words) == 0
    first, before = loadMCSamples("./run").samples, contents(folder)
    assert main([*words, "--seed", "1"]) == 2
    with monkeypatch.context() as patch:
        patch.setattr("cobaya_ksz.plots.fit.plot_suppression", interrupt)
        assert main([*words, "--seed", "1", "--force"]) == 130
    assert contents(folder) == before
    assert main([*words, "--seed", "1", "--force"]) == 0
    assert contents(folder).keys() == before.keys()
    assert not np.array_equal(loadMCSamples("./run").samples, first)


def test_an_input_that_is_read_late_is_refused_at_once(tmp_path):
    path = tmp_path / "set.npz"
    write_archive(path, "training set", 1, {}, {})
    with staged_outputs([path], force=True), pytest.raises(InputError, match="would replace the input"):
        read_archive(path, "training set", 1)


@pytest.mark.parametrize("moves", range(1, 6))
def test_an_interrupt_after_any_move_restores_the_old_set(tmp_path, monkeypatch, moves):
    paths = [tmp_path / name for name in "abc"]
    for path in paths[::2]:
        path.write_text(f"old {path.name}")
    before, replace, done = contents(tmp_path), Path.replace, []

    def interrupted(source, target):
        done.append(replace(source, target))
        if len(done) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), staged_outputs(paths, force=True) as staging:
        for path in paths:
            (staging / path.name).write_text("new")
    assert contents(tmp_path) == before


def test_a_file_that_was_not_announced_is_checked_too(tmp_path):
    (tmp_path / "b").write_text("old")
    with (
        pytest.raises(InputError, match="b exists"),
        staged_outputs([tmp_path / "a"], force=False) as staging,
    ):
        (staging / "a").write_text("new")
        (staging / "b").write_text("new")
    assert contents(tmp_path) == {"b": b"old"}


def test_force_replaces_a_link_and_not_its_target_nor_a_folder(tmp_path):
    (tmp_path / "precious").write_text("old")
    (tmp_path / "a").symlink_to("precious")
    with staged_outputs([tmp_path / "a"], force=True) as staging:
        (staging / "a").write_text("new")
    assert contents(tmp_path) == {"precious": b"old", "a": b"new"}
    with pytest.raises(InputError, match="is a folder"), staged_outputs([tmp_path], force=True):
        pass
