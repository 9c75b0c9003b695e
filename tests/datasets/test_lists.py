import pytest

from reidkit.datasets.layouts import open_dataset
from reidkit.errors import UsageError

CLEAN_CSV = """path,person,camera,split
p/1.jpg,café,door,train
p/2.jpg,007,door,query
p/3.jpg,007,yard,gallery
"""


@pytest.fixture
def read_csv(tmp_path):
    (tmp_path / "p").mkdir()
    for number in (1, 2, 3):
        (tmp_path / f"p/{number}.jpg").touch()

    def read_csv(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        dataset = open_dataset(tmp_path / "list.csv")
        parts = dataset.train, dataset.query, dataset.gallery
        return [[(sample.path.name, sample.person, sample.camera) for sample in part] for part in parts]

    return read_csv


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t").replace("/", "\\"),
        "Pictures, by person\n\n" + CLEAN_CSV.replace(",", " , ") + ",,,\n\n",
        CLEAN_CSV.replace("path,person,camera", '"File name",Person ID,CAM').replace("train", "Train"),
        CLEAN_CSV + CLEAN_CSV,
        CLEAN_CSV.replace("007", "\uff10\uff10\uff17", 1).replace("é", "e\u0301"),
    ],
)
def test_csv_variants_give_the_same_samples(read_csv, text):
    assert read_csv(text) == [[("1.jpg", "café", 0)], [("2.jpg", "007", 0)], [("3.jpg", "007", 1)]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.replace("person", "who"), "columns 'path' and 'person'"),
        (CLEAN_CSV.replace("camera", "person"), "two columns are called 'person'"),
        (CLEAN_CSV.replace("3.jpg", "4.jpg"), "line 4: no such file"),
        (CLEAN_CSV.replace("café", ""), "line 2: the person is missing"),
        (CLEAN_CSV.replace("café", "red,jacket"), "line 2: more cells than columns"),
        (CLEAN_CSV.replace("query", "probe"), "line 3: the split is 'probe'"),
        (CLEAN_CSV + "p/2.jpg,007,door,train\n", "line 5: line 3 lists this image too"),
        (CLEAN_CSV.replace("yard", "#N/A"), "line 4: the camera is missing"),
        (CLEAN_CSV.replace("yard", "NaN"), "line 4: the camera is missing: its cell reads 'NaN'"),
        (CLEAN_CSV.replace("café", "NA"), "line 2: the person is missing"),
        ("path,person\n", "no images"),
    ],
)
def test_errors_name_the_line_and_cause(read_csv, text, message):
    with pytest.raises(UsageError, match=message):
        read_csv(text)


def test_name_that_resembles_a_missing_value_is_kept(read_csv):
    assert read_csv(CLEAN_CSV.replace("café", "Nan"))[0] == [("1.jpg", "Nan", 0)]


def test_an_archive_is_not_read_as_a_list(tmp_path):
    (tmp_path / "set.zip").touch()
    with pytest.raises(UsageError, match="unpack an archive"):
        open_dataset(tmp_path / "set.zip")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused(read_csv, encoding):
    with pytest.raises(UsageError, match="UTF-8"):
        read_csv(CLEAN_CSV, encoding)
