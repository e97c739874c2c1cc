"""Fails when an upgrade of Textual moves what `tui.internals` relies on."""

import ast
import asyncio
import gc
import time
import weakref
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from textual.css.scalar import Scalar
from textual.events import Resize
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widgets import Static

import tui
from kit.sessions import until
from tui.internals import keys
from tui.internals.app import SturdyApp, running_driver
from tui.internals.paint import forget_old_sizes, forget_removed_widgets, paint_now

OWN = {"self", "cls", "super()"}
NOT_TEXTUALS = {"_replace", "_asdict", "_fields", "_exit", "_option_string_actions"}
NOT_TEXTUALS |= {
    "_calls",
    "_orphans",
    "_stray_errors",
    "_mark_errors",
}  # of another timeline


def private_uses(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.ImportFrom(module) if (
                module.startswith(("textual", "rich")) and "._" in module
            ):
                yield module
            case ast.Attribute(owner, name) if name[0] == "_" and name[1] != "_":
                if name not in NOT_TEXTUALS and ast.unparse(owner) not in OWN:
                    yield ast.unparse(node)


def test_nothing_else_reaches_into_textual():
    root = Path(tui.__file__).parent
    found = {path: list(private_uses(path)) for path in root.rglob("*.py")}
    assert {path.parent for path, uses in found.items() if uses} == {root / "internals"}


async def test_a_resize_is_heeded_on_a_machine_that_stalls(monkeypatch):
    async with (app := SturdyApp()).run_test(size=(40, 10)):
        stalling = SimpleNamespace(get_time=count(time.monotonic(), 0.02).__next__)
        with monkeypatch.context() as patch:
            patch.setattr("textual.timer._time", stalling)
            app.post_message(Resize(Size(50, 12), Size(50, 12)))
            await until(lambda: app._size == (50, 12) and not app._resize_timer)
        await until(lambda: app.screen.size == (50, 12))


def test_old_sizes_are_forgotten():
    Region(0, 0, 77, 7).union(Region(1, 1, 2, 2))
    Strip.blank(77)
    caches = (Region.union, Strip.blank)
    assert all(cache.cache_info().currsize for cache in caches)
    forget_old_sizes()
    assert not any(cache.cache_info().currsize for cache in (*caches, Scalar.resolve))


def test_key_tables():
    assert keys.functional_key("57414u") == "enter"
    assert [key.key for key in keys.legacy_keys("\x1b[A")] == ["up"]
    assert keys.mouse_event("\x1b[<0;3;4M").screen_offset == (2, 3)


class Faulty(Static):
    def on_click(self):
        raise ValueError("broken")


class Probe(SturdyApp):
    frames = 0

    def compose(self):
        yield Faulty("before")

    def post_display_hook(self):
        self.frames += 1


@pytest.fixture
def app():
    return Probe()


async def test_a_widget_outlives_its_faults(app):
    faults = []
    async with app.run_test() as pilot:
        app.contain_faults(faults.append)
        await pilot.click(Faulty)
        await pilot.click(Faulty)
        assert [str(fault) for fault in faults] == ["broken", "broken"]
        assert running_driver(app).is_headless


async def test_paint_now_needs_no_turn_of_the_loop(app):
    async with app.run_test() as pilot:
        await pilot.pause()
        widget, before = app.query_one(Faulty), app.frames
        widget.refresh()
        paint_now(widget)
        assert app.frames == before + 1


async def test_tasks_start_the_usual_way(app):
    async def look(_):
        app.exit(asyncio.get_running_loop().get_task_factory() or "usual")

    asyncio.get_running_loop().set_task_factory(lambda _, job, **how: asyncio.Task(job, **how))
    assert await app.run_async(headless=True, auto_pilot=look) == "usual"


async def test_a_removed_widgets_rows_are_let_go(app):
    async with app.run_test() as pilot:
        await app.mount(widget := Static("rows"))
        await pilot.pause()
        rows = weakref.ref(widget._styles_cache)
        await widget.remove()
        await pilot.pause()
        widget._styles_cache = None
        assert gc.collect() >= 0 and rows()
        forget_removed_widgets()
        assert rows() is None
