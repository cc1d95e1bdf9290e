"""The manual pages name everything that --help does."""

import re

import pytest

from harness import COLLIE, ROOT, SHEEP, run

OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*", re.IGNORECASE)


def manual(program):
    source = (ROOT / "man" / f"{program.name}.8").read_text()
    return re.sub(r"\\f[BIRP]", " ", source).replace("\\-", "-")


def help_pages(program, *path):
    """Yields each command, at any depth, with its help."""
    text = run(program, *path, "--help").text
    yield path, text
    for name in re.findall(r"^  (\w[\w-]*)", text.partition("Subcommands:\n")[2], re.MULTILINE):
        yield from help_pages(program, *path, name)


@pytest.mark.parametrize("program", [SHEEP, COLLIE], ids=lambda program: program.name)
def test_every_option_is_in_the_manual(program):
    offered = {option for _, text in help_pages(program) for option in OPTION.findall(text)}
    assert "--port" in offered
    assert offered - set(OPTION.findall(manual(program))) == set()


def test_the_manual_has_exactly_the_commands_of_collie():
    offered = {" ".join(path) for path, _ in help_pages(COLLIE) if len(path) == 2}
    assert "vdi create" in offered
    families = "cluster|node|vdi|client|backup|mirror"
    described = re.findall(rf'^\.TP\n\.B[IR]? "?((?:{families}) [\w-]+)', manual(COLLIE), re.M)
    assert set(described) == offered
