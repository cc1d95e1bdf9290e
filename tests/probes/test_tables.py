from patching import BRANCHES, RULES, patched_sources


def test_every_rule_and_branch_is_still_found_in_the_sources():
    text = "".join(patched_sources().values())
    assert text.count("probe::removed(") == sum(len(rule.edits) for rule in RULES)
    assert text.count("probe::counted(") == len(BRANCHES)
