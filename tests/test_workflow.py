"""project.yml and its steps."""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from weasel.util import load_project_config

from spacy_pu_ner import InputError

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from benchmarks import fetch  # noqa: E402
from scripts.run import run_module  # noqa: E402

ORIGINALS = {
    "news": "-DOCSTART- -X- O O\n\nAda X X I-PER\nLee X X I-PER\nBo X X B-PER\nOslo X X I-LOC\n\n"
    "Oslo X X I-LOC\n\n-DOCSTART- -X- O O\n\nRain X X O\n",
    "trials": "Iron B-Drug 0\nsalt I-Drug 0\nhelps O 0\n\nRest O 0\n\n",
    "list": "Oslo\nCape Town",
}


def test_the_whole_workflow_on_a_users_own_files(
    tiny_encoder, sample_texts, shorten_presets, tmp_path
):
    for name in "spacy_pu_ner", "configs", "scripts", "benchmarks", "assets":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "project.yml", "setup.cfg", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(shorten_presets(20), tmp_path / "configs", dirs_exist_ok=True)
    (tmp_path / "my texts.txt").write_text("\n".join(sample_texts[:20]), "utf-8")
    (tmp_path / "my terms.json").write_text('{"PLACE": ["Athens", "Oslo", "Norway"]}')
    command = [
        *(sys.executable, "-m", "spacy", "project", "run", "all", tmp_path),
        *("--vars.texts", "my texts.txt", "--vars.terms", "my terms.json"),
        *("--vars.options", f" --encoder {tiny_encoder}", "--vars.name", "places"),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("lookup F1") == 2
    *pipelines, plugin = map(zipfile.ZipFile, sorted((tmp_path / "packages").iterdir()))
    models = {"en_places": b"TransformerEncoder", "en_places_fast": b"StudentTagger"}
    for wheel, (name, model) in zip(pipelines, models.items(), strict=True):
        assert b"Requires-Dist: spacy-pu-ner" in wheel.read(f"{name}-0.1.0.dist-info/METADATA")
        assert f"{name}/{name}-0.1.0/pu_ner/state.msgpack" in wheel.namelist()
        assert model in wheel.read(f"{name}/{name}-0.1.0/config.cfg")
    sources = [*tmp_path.glob("spacy_pu_ner/**/*.*"), *tmp_path.glob("configs/*.cfg")]
    shipped = {name.replace("spacy_pu_ner/configs/", "configs/") for name in plugin.namelist()}
    names = {path.relative_to(tmp_path).as_posix() for path in sources if path.suffix != ".pyc"}
    assert names - shipped == set()


@pytest.mark.parametrize("is_posix", [True, False])
def test_paths_reach_the_command_without_quotation_marks(is_posix, monkeypatch):
    texts, terms = "C:/my data/texts.txt", "terms"
    config = load_project_config(ROOT, overrides={"vars.texts": texts, "vars.terms": terms})
    lines = {command["name"]: command["script"][0] for command in config["commands"]}
    assert all("scripts.run" in line for line in lines.values() if '"' in line)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr("runpy.run_module", lambda *args, **kwargs: None)
    run_module(shlex.split(lines["train"], posix=is_posix)[3:])
    assert sys.argv[:4] == ["spacy_pu_ner", "train", texts, terms]


@pytest.mark.parametrize("preset", ["accurate", "fast", "paper", "crf"])
def test_only_an_accurate_pipeline_is_passed_as_the_teacher(preset, tmp_path, monkeypatch):
    shutil.copy(ROOT / "configs" / f"{preset}.cfg", tmp_path / "config.cfg")
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr("runpy.run_module", lambda *args, **kwargs: None)
    run_module(["spacy_pu_ner", "train", "--teacher", str(tmp_path)])
    assert ("--teacher" in sys.argv) == (preset == "accurate")


@pytest.mark.parametrize("gold", ["none", '"none"', ""])
def test_evaluation_is_optional(gold, capsys):
    run_module(["spacy_pu_ner", "evaluate", "model", gold])
    assert "nothing is scored" in capsys.readouterr().out


@pytest.fixture
def originals(tmp_path, monkeypatch):
    """A directory of original files, which a server on this machine serves as the sources."""
    (directory := tmp_path / "originals" / "deep").mkdir(parents=True)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))
    urls = {}
    for name, content in ORIGINALS.items():
        (directory / name).write_bytes(content.encode())
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        urls[name] = {"url": url, "md5": hashlib.md5(content.encode()).hexdigest()}
    shared = {"credit": "", "terms": {"LOC": urls["list"]}}
    sources = {
        name: shared | {"tag_column": column, "splits": {"train": urls[name]}}
        for name, column in (("news", 3), ("trials", 1))
    }
    (tmp_path / "sources.json").write_text(json.dumps(sources))
    monkeypatch.setattr(fetch, "SOURCES", tmp_path / "sources.json")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield directory
    server.shutdown()
    server.server_close()


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*.*")
    }


def test_fetch_converts_downloads_originals_and_prepared_sets_alike(originals, tmp_path):
    fetch.fetch_datasets(tmp_path / "downloaded")
    files = read_tree(tmp_path / "downloaded")
    assert files["news/train.conll"] == (
        "-DOCSTART-\tO\n\nAda\tB-PER\nLee\tI-PER\nBo\tB-PER\nOslo\tB-LOC\n\nOslo\tB-LOC\n\n"
        "-DOCSTART-\tO\n\nRain\tO\n\n"
    )
    assert files["news/raw.jsonl"] == '{"text": "Ada Lee Bo Oslo\\nOslo"}\n{"text": "Rain"}\n'
    assert files["trials/train.conll"] == "Iron\tB-Drug\nsalt\tI-Drug\nhelps\tO\n\nRest\tO\n\n"
    assert files["trials/raw.jsonl"] == '{"text": "Iron salt helps"}\n{"text": "Rest"}\n'
    assert files["trials/terms/LOC.txt"] == "Oslo\nCape Town\n"
    (originals.parent / "list").write_text("another file of the same name")
    for source in originals.parent, tmp_path / "downloaded":
        fetch.fetch_datasets(tmp_path / "local" / source.name, str(source))
        assert read_tree(tmp_path / "local" / source.name) == files


@pytest.mark.parametrize("is_local", [False, True])
def test_fetch_refuses_a_changed_or_missing_file(originals, tmp_path, is_local):
    source = str(originals) if is_local else ""
    (originals / "news").write_text(ORIGINALS["news"].replace("Ada", "Eve"))
    with pytest.raises(InputError, match="MD5"):
        fetch.fetch_datasets(tmp_path / "corpus", source)
    (originals / "news").unlink()
    with pytest.raises(InputError, match="/news"):
        fetch.fetch_datasets(tmp_path / "corpus", source)
    assert not (tmp_path / "corpus").exists()
