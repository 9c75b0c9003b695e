"""Reading descriptions, and the attribute model."""

import random

import numpy as np
import pytest

from reidkit.errors import UsageError
from reidkit.matching.description.attributes import ATTRIBUTES, Term
from reidkit.matching.description.model import load_attribute_model
from reidkit.matching.description.parsing import parse_description
from reidkit.runtime.models import open_model


@pytest.mark.parametrize(
    ("text", "title", "unused_words"),
    [
        ("red jacket, blue jeans, backpack", "red top, long sleeves, blue bottom, jeans, backpack", []),
        ("A Grey T-shirt and gray pants, no rucksack.", "gray top, short sleeves, gray bottom, no backpack", []),
        ("dark top light trousers", "dark top, light bottom", []),
        ("navy shirt", "blue top, dark top", []),
        ("black and white striped shirt", "black top, white top, striped top", []),
        ("his shirt was red, wasn't wearing a hat or a bag", "red top, no hat, no bag", []),
        ("tall, in green, with white shoes and brown hair", "green top", ["tall", "white shoes", "brown hair"]),
        ("red backpack", "backpack", ["red"]),
        ("no hat and a red shirt", "no hat, red top", []),
        ("no red jacket", "no red top", []),
        ("purple trousers, cap", "hat", ["purple"]),
        ("a coat over a t shirt", "long sleeves", []),
    ],
)
def test_sentences(text, title, unused_words):
    description = parse_description(text)
    assert (description.title, description.unused_words) == (title, unused_words)


@pytest.mark.parametrize("person", ["young black man", "white woman", "elderly Asian lady", "black person", "black,"])
def test_age_sex_and_ethnicity_never_change_the_terms(person):
    description = parse_description(f"{person} in a red shirt")
    assert description.terms == [Term("red top")]
    assert ("never used" if " " in person else "Not used") in description.list_notes()[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "a backpack"), ("an old man", "never used: old, man"), ("hat, no hat", "keep one"), ("red " * 200, "500")],
)
def test_unusable_descriptions(text, message):
    with pytest.raises(UsageError, match=message):
        parse_description(text)


def test_random_words_give_known_terms_or_a_usage_error():
    rng, parsed_count = random.Random(0), 0
    words = ["red", "light", "navy", "no", "or", "in", ",", "coat", "dress", "hat", "shoes", "man", "é", "\0", "top"]
    for _ in range(500):
        try:
            terms = parse_description(" ".join(rng.choices(words, k=rng.randrange(9)))).terms
        except UsageError:
            continue
        parsed_count += 1
        assert len({term.attribute for term in terms} & set(ATTRIBUTES)) == len(terms) > 0
    assert parsed_count > 200


def test_the_model_was_fitted_on_the_bundled_embedder():
    model = load_attribute_model()
    assert model.embedder_fingerprint == open_model(None, "embedder", "cpu").fingerprint
    assert len(model.output_biases) == len(ATTRIBUTES)


def test_only_light_and_dark_count_for_gray_tracks():
    model, logits = load_attribute_model(), np.random.default_rng(0).normal(size=(20, len(ATTRIBUTES)))
    is_gray = np.ones(20, bool)
    assert np.ptp(model.score_terms(logits, is_gray, [Term("red top")])) == 0
    white, light = (model.score_terms(logits, is_gray, [term]) for term in (Term("white top"), Term("dark top", False)))
    assert white.tolist() == light.tolist() and np.ptp(white) > 0
