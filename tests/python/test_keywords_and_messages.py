"""How the public functions show their options, their errors and their progress."""

import importlib.util
import inspect
import pickle
import pydoc
from pathlib import Path

import pytest
from maps import random_map, write_cool

import hicbalance
from hicbalance._python.front import OPTIONS

SIZES = [50, 30]
MATRIX = random_map(80, depth=100)


@pytest.fixture
def path(tmp_path):
    return Path(write_cool(tmp_path / "map.cool", MATRIX, SIZES))


@pytest.mark.parametrize(
    "name", ["balance", "balance_file", "balance_together", "zoomify", "convert"]
)
def test_options_are_visible_and_a_misspelled_one_gets_a_suggestion(name):
    function = getattr(hicbalance, name)
    assert inspect.signature(function).parameters["ignore_diags"].default == 2
    shown = " ".join(pydoc.render_doc(function).split())
    assert " ".join(OPTIONS["min_nnz"].metadata["spec"].help.split()) in shown
    with pytest.raises(TypeError, match=r"no option 'min_nzz'. Did you mean 'min_nnz'"):
        function("a.cool", min_nzz=3)


def test_type_checkers_see_the_present_options():
    script = Path(__file__).parents[2] / "scripts" / "type_options.py"
    spec = importlib.util.spec_from_file_location("type_options", script)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.TARGET.read_text() == module.text(), f"run {script}"


def test_commands_and_paths_in_a_message_stay_as_they_are(tmp_path):
    matrix = tmp_path / "a --force -o.matrix"
    matrix.write_text("1\t2\t3\n")
    with pytest.raises(hicbalance.InputError) as raised:
        hicbalance.balance_file(matrix)
    assert str(raised.value).startswith(f"{matrix}: ")
    assert f"`hicbalance hicpro '{matrix}' --bins NAME_abs.bed -o out.cool`" in str(raised.value)


def test_an_error_keeps_its_subject_through_a_pickle(path, tmp_path):
    with pytest.raises(hicbalance.StorageError) as raised:
        hicbalance.report(path, tmp_path / "absent" / "page.html")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert str(raised.value).startswith(f"{tmp_path}/absent/page.html: the directory")


def test_messages_spell_options_as_the_caller_would_type_them(path, cli):
    assert "--min-nnz is 999" in cli("cool", path, "--min-nnz", 999).err
    with pytest.warns(hicbalance.HicBalanceWarning, match="min_nnz=999"):
        assert "--" not in hicbalance.balance(path, min_nnz=999).message
    with pytest.raises(hicbalance.ConvergenceError, match="min_nnz=999"):
        hicbalance.balance_file(path, min_nnz=999)


def test_progress_is_shown_only_on_request(path, capsys):
    hicbalance.balance(path)
    assert capsys.readouterr() == ("", "")
    hicbalance.balance(path, progress=True)
    assert "reading" in capsys.readouterr().err


def test_a_warning_from_deep_in_a_job_names_the_callers_line(tmp_path):
    pairs = tmp_path / "a.pairs"
    pairs.write_text("## pairs format v1.0\n.\tchr1\t1\tchr1\t9\n.\tchr1\t1\tchrUn\t9\n")
    given = {"chromsizes": {"chr1": 2000}, "resolution": 1000, "balance": False}
    with pytest.warns(hicbalance.HicBalanceWarning, match="chrUn") as caught:
        hicbalance.convert(pairs, tmp_path / "a.cool", **given)
    assert caught[0].filename == __file__
