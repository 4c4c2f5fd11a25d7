import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from fastwam.errors import InputError
from fastwam.tokenizer import WaveletActionProcessor
from tests.tokenizer.chunks import arm

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/fixtures/tokenizer_format_1"


@pytest.mark.parametrize("settings", [{"scale": 7}, {"wavelet": "db2", "mode": "symmetric"}])
def test_a_saved_tokenizer_gives_the_same_tokens_and_chunks(tmp_path, settings):
    processor, chunks = WaveletActionProcessor.fit(arm(100), **settings), arm(20, seed=1)
    processor.save_pretrained(tmp_path / "new")
    loaded = WaveletActionProcessor.from_pretrained(tmp_path / "new")
    tokens = processor(chunks)
    assert loaded(chunks) == tokens
    np.testing.assert_allclose(loaded.decode(tokens), processor.decode(tokens), atol=1e-12)
    written = {path.name: json.loads(path.read_bytes()) for path in (tmp_path / "new").iterdir()}
    assert written == processor.to_files()


def test_the_merges_are_a_standard_tokenizer_file(tmp_path):
    processor, chunk = WaveletActionProcessor.fit(arm(100), "db1", level=0), arm(1, seed=1)
    processor.save_pretrained(tmp_path)
    standard = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    text = "".join(chr(0xF0000 + round(x * 10) - processor.min_token) for x in chunk.flat)
    assert [standard.encode(text).ids] == processor(chunk)
    assert standard.decode(processor(chunk)[0]) == text


def test_fitting_gives_the_same_files_in_another_process():
    script = (
        "import json; from fastwam.tokenizer import WaveletActionProcessor as P;"
        "from tests.tokenizer.chunks import arm; print(json.dumps(P.fit(arm(300)).to_files()))"
    )
    environ = os.environ | {"RAYON_NUM_THREADS": "3", "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environ)
    assert json.loads(output) == WaveletActionProcessor.fit(arm(300)).to_files()


def test_a_tokenizer_of_format_1_decodes_to_known_values():
    processor = WaveletActionProcessor.from_pretrained(FORMAT_1)
    # The file's order makes these integers the coefficients (4, 2) x [mean, slope, ...]:
    # means (2, -1), a slope of 1 in component 0, and the left Haar wavelet of -1 in component 1.
    tokens = [4, 1, 3, 6, 1, 2]
    mean = np.array([2, -1]) @ [[0.6, -0.8], [0.8, 0.6]] / np.sqrt(4)
    slope = np.array([-3, -1, 1, 3]) / np.sqrt(20)
    haar = -np.array([-1, 1, 0, 0]) / np.sqrt(2)
    chunk = [0.5, -0.25] + (mean + np.c_[slope, haar] @ [[0.8, 0.6], [-0.6, 0.8]]) / 10
    np.testing.assert_allclose(processor.decode([tokens])[0], chunk, atol=1e-12)
    np.testing.assert_allclose(processor.decode(processor(chunk))[0], chunk, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("action_tokenizer.json", {"format_version": 2}, "format version 2"),
        ("action_tokenizer.json", {"format_version": 1}, "incomplete: 'transform'"),
        ("tokenizer.json", {}, "tokenizer.json is not a tokenizer"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(name, content, message):
    files = WaveletActionProcessor.from_pretrained(FORMAT_1).to_files()
    with pytest.raises(InputError, match=message):
        WaveletActionProcessor.from_files(files | {name: content})


def test_a_folder_without_a_tokenizer_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path}/tokenizer.json cannot be read"):
        WaveletActionProcessor.from_pretrained(tmp_path)
