import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from spacy_pu_ner.io import atomic
from spacy_pu_ner.io.atomic import replace_file, replace_outputs


def write_outputs(directory, content, **options):
    with replace_outputs(directory, **options) as staging:
        (staging / "model").mkdir()
        (staging / "model" / "weights").write_text(content)
        (staging / "report").write_text(content)


def read_tree(directory):
    files = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_text() for path in files}


def get_modes(directory):
    names = "model", "model/weights", "report"
    return [stat.S_IMODE((directory / name).stat().st_mode) for name in names]


def test_replaces_entries_and_removes_stale_ones(tmp_path):
    write_outputs(tmp_path, "old")
    for name in "stale", "notes", "model/extra":
        (tmp_path / name).write_text("old")
    write_outputs(tmp_path, "new", remove=["stale", "absent"])
    assert read_tree(tmp_path) == {"model/weights": "new", "report": "new", "notes": "old"}
    assert len(list(tmp_path.iterdir())) == 3


def test_new_outputs_follow_umask_and_replaced_ones_keep_permissions(tmp_path):
    previous_umask = os.umask(0o027)
    try:
        write_outputs(tmp_path, "old")
        assert get_modes(tmp_path) == [0o750, 0o640, 0o640]
        for name, mode in ("model", 0o700), ("model/weights", 0o600), ("report", 0o664):
            (tmp_path / name).chmod(mode)
        write_outputs(tmp_path, "new")
        assert get_modes(tmp_path) == [0o700, 0o600, 0o664]
    finally:
        os.umask(previous_umask)


def test_failed_rename_is_rolled_back(tmp_path, monkeypatch):
    write_outputs(tmp_path, "old")
    replace = Path.replace

    def replace_unless_locked(source, target):
        if source == tmp_path / "report":
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(PermissionError):
        write_outputs(tmp_path, "new")
    assert read_tree(tmp_path) == {"model/weights": "old", "report": "old"}


def test_staging_of_killed_run_is_cleared_and_of_live_run_is_kept(tmp_path):
    program = (
        "import os, pathlib, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['replace_outputs'](pathlib.Path(sys.argv[2])) as path:\n"
        "    (path / 'report').write_text('killed')\n"
        "    os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program, atomic.__file__, tmp_path], check=True)
    assert "killed" in read_tree(tmp_path).values()
    with replace_file(tmp_path / "live") as path:
        path.write_text("live")
        write_outputs(tmp_path, "new")
    assert read_tree(tmp_path) == {"model/weights": "new", "report": "new", "live": "live"}


def test_replace_file_writes_through_symbolic_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    with replace_file(tmp_path / "link") as path:
        path.write_text("new")
    assert read_tree(tmp_path) == {"link": "new", "target": "new"}
