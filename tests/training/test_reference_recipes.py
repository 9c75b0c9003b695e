"""The files in configs/reference/ document every recipe setting with its default."""

import re

from reidkit.files import get_bundled_directory
from reidkit.settings import parse_yaml, read_yaml
from reidkit.training.recipe import DetectorRecipe, EmbedderRecipe, Pretrain, Recipe, Teacher

REFERENCE_DIRECTORY = get_bundled_directory("configs") / "reference"


def test_embedder_reference_lists_every_setting_with_its_default():
    text = (REFERENCE_DIRECTORY / "embedder.yaml").read_text()
    with_optional_stages = re.sub(r"(?m)^#(?=\w|  )", "", text)
    expected = EmbedderRecipe(
        task="embedder", epochs=1, pretrain=Pretrain(epochs=1, learning_rate=0.001), teacher=Teacher()
    )
    actual = EmbedderRecipe.model_validate(parse_yaml(with_optional_stages, "embedder.yaml"))
    assert actual.model_dump(exclude_unset=True) == expected.model_dump()


def test_detector_reference_lists_its_own_settings_with_their_defaults():
    common_names = Recipe.model_fields.keys() - {"task", "epochs"}
    actual = DetectorRecipe.model_validate(read_yaml(REFERENCE_DIRECTORY / "detector.yaml"))
    expected = DetectorRecipe(task="detector", epochs=1)
    assert actual.model_dump(exclude_unset=True) == expected.model_dump(exclude=common_names)
