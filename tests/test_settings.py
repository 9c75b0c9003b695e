import pytest

from reidkit.errors import UsageError
from reidkit.files import write_atomically
from reidkit.settings import Settings, parse_yaml, read_yaml, validate_settings


class ExampleSettings(Settings):
    name: str
    rate: float = 0.0
    on: bool = False


@pytest.mark.parametrize("name", ["no", "true", "010", "1e3", "12:30", "2027-01-02"])
def test_scalars_are_not_converted(name):
    assert validate_settings(
        ExampleSettings, parse_yaml(f"name: {name}\nrate: 1e-3\non: yes", "f"), "f"
    ) == ExampleSettings(name=name, rate=0.001, on=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"name: a\nname: b", "f, line 2: 'name' is set twice"),
        (b"name: caf\xe9", "f: not UTF-8"),
        (b"name: a\n\trate: 1", "f, line 2"),
        (b"name: a\r\nname: b", "f, line 2: 'name' is set twice"),
        (b"name:\xc2\xa0a\nrate: 1", "no-break space .* in line 1"),
        (b"name: !!int x", "f: has an invalid tag"),
        (b"name: {{camera}}", "f, line 1: a key must be a single value"),
        (b"name: a\nRate: 1", "did you mean 'rate'"),
        (b"name: a\nrate: 0,5", "f: rate: Input should be a valid number"),
    ],
)
def test_errors_name_the_line_and_cause(text, message):
    with pytest.raises(UsageError, match=message):
        validate_settings(ExampleSettings, parse_yaml(text, "f"), "f")


def test_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(tmp_path / "a") as partial_path:
        partial_path.write_text("ne")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


ALIAS_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 2000 + "]" * 2000, "nested more than"),
        (ALIAS_BOMB, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "x" * 2_000_000, "over 1 MB"),
    ],
    ids=["deep", "bomb", "cycle", "large"],
)
def test_file_over_the_limits_is_rejected(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_yaml(tmp_path / "a.yaml")


def test_merge_keys_and_overrides_are_applied():
    values = parse_yaml("base: &base {a: 1, b: 2}\nderived: {a: 3, <<: *base}", "f")
    assert values["derived"] == {"a": "3", "b": "2"}


@pytest.mark.parametrize("text", ["url: s3cr3t\nurl: b", "a: [s3cr3t", "a: &x s3cr3t\nb: &x 2\n- c", "a: !!int s3cr3t"])
def test_errors_and_warnings_never_quote_a_value(text, recwarn):
    with pytest.raises(UsageError) as error:
        parse_yaml(text, "f")
    assert "s3cr3t" not in str(error.value) and not recwarn
