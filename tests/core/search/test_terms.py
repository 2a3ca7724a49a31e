import json
import random

from turnlog.core.search.terms import Analyzer


def test_a_long_text_is_stemmed_only_in_the_languages_that_it_gives_a_clue_to():
    rng = random.Random(1)
    made_up = " ".join("".join(rng.choices("aeinrstlk", k=8)) for _ in range(30))
    assert Analyzer().terms(made_up)[1] == ""
    assert "raama" in Analyzer().terms(f"{made_up} minu raamatud")[1].split()
    assert "talo" in Analyzer().terms(f"{made_up} olen talossa")[1].split()


def test_a_long_unspaced_text_keeps_every_character_and_pair():
    text = "".join(chr(0x4E00 + number) for number in range(10_000))
    pairs = {text[at : at + 2] for at in range(len(text) - 1)}
    assert set(Analyzer().terms(text)[0].split()) == set(text) | pairs


def test_json_has_the_same_terms_without_its_spaces():
    call = {"order_id": "O-17", "tags": ["C++", "Köln's 寿司", "a@b.example"], "weight": 1.5}
    spaced = json.dumps(call, ensure_ascii=False)
    packed = json.dumps(call, ensure_ascii=False, separators=",:")
    assert Analyzer().terms(packed)[0] == Analyzer().terms(spaced.replace('"', " "))[0]
