import json
import os
import stat
import threading

import pytest

from dlmdist.engine.whole_file import whole_file
from dlmdist.storage.model_file import read_model, write_model


def test_a_model_comes_back_from_strict_json(make_list, saved):
    assert read_model(saved) == make_list()
    assert json.loads(saved.read_text(), parse_constant=pytest.fail)["format"] == 2


def test_reindenting_is_not_damage(make_list, saved):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=4, sort_keys=True))
    assert read_model(saved) == make_list()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "not a dlmdist model"),
        (lambda text: "a,b\n1,2\n", "not a dlmdist model"),
        (lambda text: "{}", "no format number"),
        (lambda text: text[:200], "not complete JSON"),
        (lambda text: '{"a":' + "[" * 100_000, "not complete JSON"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "format 3, from a newer dlmdist"),
        (lambda text: text.replace('"ball"', '"cube"'), r"rules\[2\].tests\[0\].kind"),
        (lambda text: text.replace('"default":', '"fallback":'), "damaged.*(default|fallback)"),
        (lambda text: text.replace("-20.5", "-20.6"), "checksum"),
    ],
)
def test_damage_is_named(saved, damage, cause):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(ValueError, match=cause):
        read_model(saved)


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out"])


def test_replacing_keeps_a_link_and_a_private_mode(make_list, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write_model(make_list(), link)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    assert read_model(target) == make_list()


def test_a_pipe_is_written_in_place(make_list, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write_model, args=(make_list(), pipe), daemon=True).start()
    assert read_model(pipe) == make_list() and pipe.is_fifo()
