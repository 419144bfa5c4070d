import os
import pickle

from dlmdist.engine import shards
from dlmdist.engine.runner import Runner
from dlmdist.engine.shards import Shards


def test_a_shard_keeps_its_state_between_questions():
    lists = Shards(Runner(2, local=True), list, [("ab",), ("c",), ("",)])
    lists.ask(list.append, "z")
    assert lists.ask("".join) == ["abz", "cz", "z"]
    assert not lists.need_dealing()


def test_a_shard_that_moves_is_made_again():
    kept = shards._KeptShard(list, "ab")
    kept.ask(list.append, "z")
    assert pickle.loads(pickle.dumps(kept)).ask(tuple) == ("a", "b")


def test_each_worker_gets_its_share_until_one_leaves(client, monkeypatch):
    monkeypatch.setattr(shards, "CHECK_SECONDS", 0)
    runner = Runner()
    on_one_worker = runner.hold(bytes, 1 << 27)
    places = Shards(runner, lambda _: os.getpid(), [(on_one_worker,)] * 4)
    assert sorted(places.ask(int)) == sorted(2 * list(client.run(os.getpid).values()))
    assert not places.need_dealing()
    client.cluster.scale(1)
    client.sync(client.cluster._correct_state)
    assert places.need_dealing()
    assert set(places.ask(int)) == set(client.run(os.getpid).values())
