import json

import pytest

from dlmdist.storage.model_file import read_model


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
