"""The patch language, against patches that are made from known changes and then spoilt."""

from hypothesis import given
from hypothesis import strategies as st

from engine.tools.patch.hunks import Miss, apply_hunks
from engine.tools.patch.language import parse, patch_in
from engine.tools.tool import ToolError

MARKERS = ["*** End Patch", "*** Add File: g", "*** Move to: g", "*** End of File", "@@", "@@ a"]
TEXTS = st.sampled_from(["", " ", "a", "\ta", "-a", "+a", "é\u2028\x0c", *MARKERS])
CHANGES = st.lists(st.tuples(st.sampled_from(" -+"), TEXTS), max_size=6)
NOISE = st.sampled_from(["\n", "\r", " ", "-", "+", "\0", "<<E\n", "\nE", *MARKERS])


def patch_and_lines(hunks):
    """Each hunk begins with a line that occurs nowhere else, so it has one right place."""
    hunks = [[(" ", f"start {number}"), *lines] for number, lines in enumerate(hunks)]
    body = "".join("@@\n" + "".join(f"{sign}{text}\n" for sign, text in each) for each in hunks)
    old, new = ([t for each in hunks for sign, t in each if sign != other] for other in "+-")
    return f"*** Begin Patch\n*** Update File: f\n{body}*** End Patch\n", old, new


@given(
    st.lists(CHANGES, min_size=1, max_size=3),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_a_patch_makes_the_change_that_it_was_made_from(hunks, patch_ending, ending, mark):
    patch, old, new = patch_and_lines(hunks)
    patch = patch.replace("\n", patch_ending)
    (update,) = parse(patch)
    before, after = (mark + "".join(line + ending for line in each) for each in (old, new))
    assert apply_hunks(before, update.hunks) == after
    assert parse(patch_in(f"apply_patch <<'EOF'\n{patch}EOF")[0]) == [update]


@given(st.lists(CHANGES, min_size=1, max_size=3), st.data())
def test_a_spoilt_patch_is_refused_or_changes_only_the_lines_that_it_names(hunks, data):
    patch, old, _ = patch_and_lines(hunks)
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(patch)))
        patch = patch[:at] + data.draw(NOISE) + patch[at + data.draw(st.integers(0, 3)) :]
    before = "".join(f"{line}\n" for line in ["first", *old, "last"])
    try:
        hunks = [hunk for each in parse(patch) for hunk in each.hunks]
        after = apply_hunks(before, hunks)
    except (ToolError, Miss):
        return
    signs = [sign for hunk in hunks for sign, _ in hunk.lines]
    assert "first\n" in after and "last\n" in after
    # A blank line that ends a hunk may stand for the end of the file.
    growth = after.count("\n") - before.count("\n")
    assert abs(growth - signs.count("+") + signs.count("-")) <= len(hunks)
