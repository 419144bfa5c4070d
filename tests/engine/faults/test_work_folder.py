"""The work folder is reused, damaged, filled and shared. The model is that of a run without one."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import fsspec
import numpy as np
import pytest
from engine.clusters.harness import TIMEOUT, Place, namespaces
from engine.faults.jobs import AtRound, checkpoints, chunks, forget_checkpoints, interrupt

from dlmdist.certificate.split import held_out_rows
from dlmdist.engine import workdir
from dlmdist.engine.workdir import Checkpoint, Workdir, fingerprint
from dlmdist.storage.model_file import read_model


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return tmp_path_factory.mktemp("originals")


@pytest.fixture
def used(job, originals, tmp_path):
    """A work folder after a whole run."""
    original = originals / job.name
    if not original.exists():
        assert job.fit(original) == job.expected
    return shutil.copytree(original, tmp_path / "work")


def versions(paths):
    return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths]


@pytest.mark.parametrize("job", ["refine", "greedy"], indirect=True)  # a long table's bins follow its first list
def test_a_fit_with_other_settings_reuses_the_store(job, used):
    before = versions(chunks(used))
    assert job.fit(used, max_rules=2) == job.fit(max_rules=2)
    assert versions(chunks(used)) == before
    assert len(checkpoints(used)) == 2


@pytest.mark.parametrize("change", ["a value", "the labels", "the metric", "the seed"])
def test_other_data_gets_its_own_store_and_checkpoints(job, used, change, caplog):
    caplog.set_level("INFO", "dlmdist")
    table, settings = (
        job.frame(),
        {"the metric": {"metric": "manhattan"}, "the seed": {"random_state": 1}}.get(change, {}),
    )
    if change == "a value":
        held_out = held_out_rows(job.rows, None, 0) if job.expected.certificate.method == "held-out" else []
        table.loc[np.setdiff1d(table.index, held_out)[-50 if job.is_long else -1 :], "x3"] += 1e-9
    if change == "the labels":
        table["label"] = 1 - table.label
    with pytest.raises(KeyboardInterrupt):
        job.fit(used, AtRound({1: interrupt}), data=table, **settings)
    assert "Resuming" not in caplog.text
    assert "Reusing" not in caplog.text
    with suppress(KeyboardInterrupt):
        job.fit(used, AtRound({1: interrupt}), **{} if job.is_long else {"max_rules": 3})
    assert "Reusing" in caplog.text


def test_chunks_that_are_deleted_cut_short_or_have_a_flipped_bit_are_rebuilt(job, used):
    forget_checkpoints(used)
    deleted, short, flipped = damaged = chunks(used)[:3]
    contents = [path.read_bytes() for path in damaged]
    deleted.unlink()
    os.truncate(short, len(contents[1]) // 2)
    flipped.write_bytes(contents[2][:100] + bytes([contents[2][100] ^ 1]) + contents[2][101:])
    (deleted.parent / "zarr.json").write_text("{")
    assert job.fit(used) == job.expected
    assert [path.read_bytes() == content for path, content in zip(damaged, contents, strict=True)] == [True] * 3


@pytest.mark.parametrize("length", [0, 3, 4, 20])
def test_a_stump_of_a_chunk_reads_as_missing(tmp_path, length):
    store = Workdir(tmp_path).store("key", (2, 4), (2, 4), "float32", -np.inf)
    store.write((slice(2),), np.zeros((2, 4), np.float32))
    assert store.read((slice(2),)).tolist() == [[0] * 4] * 2
    os.truncate(*chunks(tmp_path), length)
    assert store.read((slice(2),)) is None


def test_a_folder_that_is_purged_in_mid_search(job, tmp_path):
    assert job.fit(tmp_path / "work", AtRound({2: lambda: shutil.rmtree(tmp_path / "work")})) == job.expected
    assert (tmp_path / "work/dlmdist-2").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("fault", ["damaged", "purged"])
def test_codes_that_are_read_in_every_round_are_lost_in_mid_search(jobs, fault, tmp_path, monkeypatch):
    def damage():
        deleted, short, _ = chunks(tmp_path / "work")
        deleted.unlink()
        os.truncate(short, 1000)

    expected = jobs["long"].expected
    monkeypatch.setattr("dlmdist.search.refine.shard_recipe._RESIDENT_SHARE", 0)
    progress = AtRound({2: damage if fault == "damaged" else lambda: shutil.rmtree(tmp_path / "work")})
    assert jobs["long"].fit(tmp_path / "work", progress) == expected and not progress.actions


def test_two_runs_at_once(job, tmp_path):
    with ExitStack() as stack:
        commands = [job.command("--workdir=work", "-o", name) for name in ("a.json", "b.json")]
        for process in [stack.enter_context(Place(tmp_path).start(*each)) for each in commands]:
            _, errors = process.communicate(timeout=TIMEOUT)
            assert process.returncode == 0, errors
    for name in ("a.json", "b.json"):
        assert read_model(tmp_path / name).rules == job.expected.rules
    assert not list(tmp_path.rglob("*.partial"))


def test_a_url(job, tmp_path):
    url, files, again = f"memory:/{tmp_path}", fsspec.filesystem("memory"), AtRound()
    assert job.fit(url) == job.expected
    assert len(files.glob(f"{url}/*/*.zarr/c.*[0-9]")) > 2
    assert job.fit(url, again) == job.expected
    assert again.rounds == []
    files.rm(url, recursive=True)


@pytest.mark.parametrize(
    ("location", "cause"), [("", "path or a URL"), (3, "path or a URL"), ("nowhere://a", "nowhere")]
)
def test_a_bad_location_is_named(location, cause):
    with pytest.raises(ValueError, match=cause):
        Workdir(location)


def test_the_folder_is_private_inside_a_public_one(job, used):
    for folder in (used, *used.iterdir()):
        folder.chmod(0o777)
    job.fit(used)
    assert [path.stat().st_mode & 0o777 for path in used.iterdir()] == [0o700]


def test_another_users_folder_is_refused(tmp_path):
    if os.geteuid():
        pytest.skip("only root can give a folder away")
    (tmp_path / "dlmdist-2").mkdir()
    os.chown(tmp_path / "dlmdist-2", 12345, 12345)
    with pytest.raises(ValueError, match="another user"):
        Workdir(tmp_path).create()


def test_only_abandoned_drafts_are_removed(tmp_path):
    (tmp_path / "dlmdist-2").mkdir()
    old, new, kept = paths = [tmp_path / "dlmdist-2" / name for name in ("a.partial", "b.partial", "a.checkpoint")]
    for path in paths:
        path.touch()
        if path != new:
            os.utime(path, (0, 0))
    Workdir(tmp_path).create()
    assert (old.exists(), new.exists(), kept.exists()) == (False, True, True)


def test_a_folder_of_format_1_is_left_alone(tmp_path):
    (old := tmp_path / "dlmdist-1").mkdir()
    (old / "key.checkpoint").write_text('6eddfeaabe844f3c73bd496cc3588ef0\n{"round":3}')
    (old / "a.partial").touch()
    os.utime(old / "a.partial", (0, 0))
    before = versions(sorted(old.iterdir()))
    (folder := Workdir(tmp_path)).create()
    assert Checkpoint(folder, "key").load(dict[str, int]) is None
    Checkpoint(folder, "key").save({"round": 4}, final=True)
    assert versions(sorted(old.iterdir())) == before


def test_a_folder_of_format_2_is_still_read(tmp_path):
    stem = tmp_path / "dlmdist-2/147381674201ebc7bd78c1883019dd67"
    stem.with_suffix(".zarr").mkdir(parents=True)
    (stem.with_suffix(".zarr") / "c.0.0").write_bytes(bytes.fromhex("0000803f00000040b1c9c028"))
    stem.with_suffix(".checkpoint").write_text('6eddfeaabe844f3c73bd496cc3588ef0\n{"round":3}')
    folder, key = Workdir(tmp_path), fingerprint("pool", np.arange(2, dtype="<i8"))
    assert folder.store(key, (1, 2), (1, 2), "float32", -np.inf).read((slice(1),)).tolist() == [[1, 2]]
    assert Checkpoint(folder, key).load(dict[str, int]) == {"round": 3}
    assert Checkpoint(folder, key).load(list[int]) is None


class TestFullDisk:
    @pytest.fixture
    def disk(self, tmp_path):
        """Makes a real file system of some size, in a namespace that ends with the test."""
        with namespaces(tmp_path, "--mount") as pid:

            def mount(size):
                (tmp_path / "disk").mkdir()
                mounting = ("mount", "-t", "tmpfs", "-o", f"size={size}", "small", tmp_path / "disk")
                Place(tmp_path).run("nsenter", f"--mount=/proc/{pid}/ns/mnt", *mounting)
                return Path(f"/proc/{pid}/root{tmp_path}/disk"), pid

            yield mount

    @staticmethod
    def fill(folder):
        with suppress(OSError), open(folder / "filler", "wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass

    @pytest.mark.filterwarnings("ignore:.*has no room")
    def test_a_store_that_does_not_fit_is_skipped(self, job, disk):
        folder, _ = disk("4500k")
        assert job.fit(folder) == job.expected
        assert chunks(folder) == []
        assert checkpoints(folder)

    def test_one_that_fills_up_during_the_run(self, job, disk, monkeypatch):
        def fill_first(store, *arguments):
            self.fill(folder)
            write(store, *arguments)

        (folder, _), write = disk("100m"), workdir.Store.write
        monkeypatch.setattr(workdir.Store, "write", fill_first)
        with pytest.warns(UserWarning, match="is full"):
            assert job.fit(folder) == job.expected
        assert not list(folder.rglob("*.partial"))

    def test_one_that_is_full_from_the_start_is_refused(self, jobs, disk):
        folder, _ = disk("1m")
        self.fill(folder)
        with pytest.raises(ValueError, match="is full; give another workdir"):
            jobs["refine"].fit(folder)

    def test_no_room_for_the_model_keeps_the_old_one_and_the_search(self, jobs, disk, tmp_path):
        job, (folder, pid) = jobs["refine"], disk("1m")
        (folder / "model.json").write_text("old")
        self.fill(folder)
        there = Place(tmp_path, "nsenter", f"--mount=/proc/{pid}/ns/mnt")
        command = job.command("--workdir", tmp_path / "work", "-o", tmp_path / "disk/model.json")
        assert "No space left" in there.run(*command, status=1).stderr
        assert sorted(path.name for path in folder.iterdir()) == ["filler", "model.json"]
        assert (folder / "model.json").read_text() == "old"
        assert job.fit(tmp_path / "work", again := AtRound()).rules == job.expected.rules
        assert again.rounds == []

    def test_a_limit_on_file_sizes(self, job, tmp_path):
        command = job.command("--workdir=work")
        Place(tmp_path).run(*job.command("--workdir=other", "-o", "other.json"))  # caches the kernels
        Place(tmp_path, "prlimit", "--fsize=200000").run(*command)
        assert read_model(tmp_path / "model.json").rules == job.expected.rules
        assert chunks(tmp_path / "work") == []
