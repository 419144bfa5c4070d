import os
import stat
import threading

import pytest

from dlmdist.engine.whole_file import whole_file
from dlmdist.storage.model_file import read_model, write_model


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
