"""Jupyter notebooks, shown and changed by cell."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from engine.decoding import BOM
from engine.text import without_escapes

Json = dict[str, Any]

_PICTURES = ("image/png", "image/jpeg")


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


class Notebook:
    def __init__(self, text: str) -> None:
        """Raises ValueError if the text is no notebook of format 4."""
        try:
            self._whole: Json = json.loads(text.removeprefix(BOM))
            self.cells = [Cell(cell) for cell in self._whole["cells"]]
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError("it has no list of cells") from error
        self._text = text

    def text(self) -> str:
        """With the cells' sources as they now are, laid out as the file was."""
        old = self._text.removeprefix(BOM).replace("\r\n", "\n")
        before = json.loads(old)
        layouts: list[Json] = [
            {"indent": indent, "ensure_ascii": escaped, "separators": separators}
            for indent, escaped, separators in product(
                (1, 2, 4, "\t", None), (False, True), (None, (",", ":"))
            )
        ]
        same = (layout for layout in layouts if json.dumps(before, **layout) == old.rstrip())
        new = json.dumps(self._whole, **next(same, layouts[0])) + old[len(old.rstrip()) :]
        mark = BOM if self._text.startswith(BOM) else ""
        return mark + (new.replace("\n", "\r\n") if "\r\n" in self._text else new)


class Cell:
    def __init__(self, fields: Json) -> None:
        self._fields = fields
        self.kind = str(fields.get("cell_type"))
        self.source = _joined(fields.get("source"))
        outputs = fields.get("outputs") or ()
        self.outputs = [without_escapes(_text_of(each)).rstrip() for each in outputs]
        self.pictures = [picture for each in outputs for picture in _pictures_of(each)]

    def rewrite(self, source: str) -> None:
        lines = [f"{line}\n" for line in source.split("\n")]
        lines[-1] = lines[-1][:-1]
        as_text = isinstance(self._fields.get("source"), str)
        self._fields["source"] = source if as_text else list(filter(None, lines))
        self.source = source


def _joined(text: list[str] | str | None) -> str:
    return "".join(text or "")


def _text_of(output: Json) -> str:
    if output.get("output_type") == "error":
        summary = f"{output.get('ename')}: {output.get('evalue')}"
        return "\n".join(output.get("traceback") or [summary])
    data = output.get("data") or {}
    text = _joined(output.get("text") or data.get("text/plain"))
    others = ", ".join(kind for kind in data if kind != "text/plain")
    return f"{text}\n({others})".lstrip("\n") if others else text


def _pictures_of(output: Json) -> Iterator[tuple[str, str]]:
    data = output.get("data") or {}
    return ((kind, "".join(_joined(data[kind]).split())) for kind in _PICTURES if kind in data)
