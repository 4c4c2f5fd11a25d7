import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from fastwam.config.overrides import prepare_overrides, quote


def read(*args):
    """Return the value that Hydra takes from the last argument, or the values of its sweep."""
    parse = OverridesParser.create().parse_override
    override = parse(prepare_overrides("train", args)[-1])
    if not override.is_sweep_override():
        return override.value()
    return tuple(parse(f"key={value}").value() for value in override.sweep_string_iterator())


@given(st.text(st.sampled_from("a é\\'\"=,[]()<>;*"), min_size=1))
def test_a_quoted_path_reaches_hydra_unchanged(path):
    assert read(f"run_dir={quote(path)}") == path


@given(st.from_regex(r"[a0é(][a0-9e_.é,=()\[\] ]{0,8}[a0é)]", fullmatch=True))
def test_a_path_as_it_is_typed_reaches_hydra_unchanged(path):
    assert read(f"run_dir={path}") == path


@pytest.mark.parametrize(
    ("arg", "value"),
    [
        ("run_dir=2026_12_26", "2026_12_26"),
        ("run_dir=0", "0"),
        ("checkpoint=1.10", "1.10"),
        ("out=true", "true"),
        ("run_dir=range(3)", "range(3)"),
        ("run_dir=lr=0.1,seed=2", "lr=0.1,seed=2"),
        ("run_dir=null", None),
        ("run_dir=résultats/${seed}", "résultats/${seed}"),
        ("checkpoint=[é a, 1e3,'b,c']", ["é a", "1e3", "b,c"]),
        ("+data.embodiments.arm.path=données", "données"),
        ("+env.kwargs.xml_file=/home/josé/a b.xml", "/home/josé/a b.xml"),
        ("+env.kwargs.files=[é,2]", ["é", 2]),
        ("names={Ours:résultats/0, Theirs:b}", {"Ours": "résultats/0", "Theirs": "b"}),
        ("seed=1_0", 10),
    ],
)
def test_paths_stay_text_and_any_letter_may_be_typed(arg, value):
    assert read(arg) == value


@pytest.mark.parametrize(
    ("arg", "values"),
    [
        ("data.path=é 1.hdf5,b.hdf5", ("é 1.hdf5", "b.hdf5")),
        ("data.path=[é,b],[01]", (["é", "b"], ["01"])),
        ("data.path=choice(a,b)", ("a", "b")),
        ("seed=range(0,2)", (0, 1)),
        ("hydra.sweep.dir=a,é", "a,é"),
    ],
)
def test_a_sweep_still_splits_at_commas(arg, values):
    assert read("-m", arg) == values


def test_hydras_own_flags_are_left_alone():
    args = ["--config-dir", "é=1", "--config-dir=é"]
    assert prepare_overrides("train", args) == args
