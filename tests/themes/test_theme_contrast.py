"""WCAG 2 contrast for every built-in theme with colours of its own."""

import itertools
import math

import pytest
from msgspec.structs import asdict

from themes.loader import load_theme, theme_names

FIXED = [name for name in theme_names() if name != "terminal"]
ROLES = ("muted", "accent", "link", "success", "warning", "error")
# Machado, Oliveira and Fernandes (2009), full severity, on linear RGB.
DEFICIENCIES = {
    "protanopia": [(0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)],
    "deuteranopia": [(0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)],
    "tritanopia": [(1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)],
}


def linear(colour):
    channels = [byte / 255 for byte in bytes.fromhex(colour[1:])]
    return [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]


def weigh(weights, colour):
    return sum(weight * channel for weight, channel in zip(weights, linear(colour), strict=True))


def luminance(colour):
    return weigh((0.2126, 0.7152, 0.0722), colour)


def contrast(one, other):
    darker, lighter = sorted([luminance(one), luminance(other)])
    return (lighter + 0.05) / (darker + 0.05)


def too_faint(foregrounds, backgrounds, least):
    return [
        f"{front} on {back}: {ratio:.2f} < {least}"
        for front, back in itertools.product(foregrounds, backgrounds)
        if (ratio := contrast(foregrounds[front], backgrounds[back])) < least
    ]


def test_contrast_matches_known_ratios():
    assert contrast("#000000", "#ffffff") == pytest.approx(21)
    assert contrast("#767676", "#ffffff") == pytest.approx(4.54, abs=0.01)


@pytest.mark.parametrize("name", FIXED)
def test_text_is_readable(name):
    theme = load_theme(name)
    colours = asdict(theme.colours)
    normal, relaxed = (7, 4.5) if name.startswith("high-contrast") else (4.5, 3)
    plain = {key: colours[key] for key in ("background", "surface")}
    marked = asdict(theme.diff) | {"selection": colours["selection"]}
    coloured = {key: colours[key] for key in ROLES} | asdict(theme.code)

    assert too_faint({"text": colours["text"]}, plain | marked, normal) == []
    assert too_faint(coloured, plain, normal) == []
    assert too_faint(coloured, marked, relaxed) == []


@pytest.mark.parametrize("name", FIXED)
def test_marked_backgrounds_stand_out(name):
    theme = load_theme(name)
    assert theme.dark == (luminance(theme.colours.background) < 0.2)
    assert contrast(theme.colours.selection, theme.colours.background) >= 1.2
    assert contrast(theme.diff.added_word, theme.diff.added) >= 1.2
    assert contrast(theme.diff.removed_word, theme.diff.removed) >= 1.2


def apart(one, other, deficiency):
    """Distance in gamma-encoded RGB, from 0 to 441, as seen with that deficiency."""

    def seen(colour):
        return [255 * min(max(weigh(row, colour), 0), 1) ** (1 / 2.2) for row in deficiency]

    return math.dist(seen(one), seen(other))


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
@pytest.mark.parametrize("name", ["colourblind-dark", "colourblind-light"])
def test_colourblind_themes_keep_good_and_bad_apart(name, deficiency):
    theme, matrix = load_theme(name), DEFICIENCIES[deficiency]
    assert apart(theme.colours.success, theme.colours.error, matrix) > 120
    assert apart(theme.diff.added_word, theme.diff.removed_word, matrix) > 60
