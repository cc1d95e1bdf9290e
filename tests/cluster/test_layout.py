"""The folders of the sheep depend only on those below them."""

import re

from harness import ROOT

# From the top down. Folders on one line know nothing of each other.
LAYERS = [
    ["host"],
    ["node", "monitor", "frontend/nbd", "frontend/nvme"],
    ["api", "frontend"],
    ["volume", "storage/disks"],
    ["storage/replica"],
    ["storage/store", "coding"],
    ["protocol"],
    ["control/membership"],
    ["control/catalog", "control/group", "net"],
    ["proto", "base"],
]
DEPTHS = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}


def includes(top):
    """Yields each source under `top`, with each project header that it includes."""
    for source in (ROOT / top).rglob("*"):
        if source.suffix in (".h", ".cc"):
            for header in re.findall(r'^#include "(.+/.+)"', source.read_text(), re.MULTILINE):
                yield source.relative_to(ROOT / top), header


def test_dependencies_point_down():
    edges = {(str(source.parent), header.rpartition("/")[0], header) for source, header in includes("sheep")
             if not header.startswith("sheepfold/") and source.name != "main.cc"}
    assert {folder for folder, _, _ in edges} <= set(DEPTHS)
    assert [edge for edge in edges if edge[0] != edge[1] and DEPTHS[edge[0]] >= DEPTHS[edge[1]]] == []
    assert [edge for edge in edges if edge[0] == "volume" and edge[1].startswith("storage")] == []
    assert {header for folder, target, header in edges if folder.startswith("frontend")
            and target not in ("frontend", folder, "net", "base")} == {"volume/volume.h"}


def test_the_library_knows_neither_program():
    headers = {header for top in ("lib", "include") for _, header in includes(top)}
    assert headers and all(header.startswith("sheepfold/") for header in headers)
