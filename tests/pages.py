"""A report, read as text."""

import html
import re


def _text(markup):
    return html.unescape(re.sub("<.*?>", "", markup)).strip()


def _cells(tag, row):
    return [_text(cell) for cell in re.split(f"<{tag}.*?>", row)[1:]]


class Page:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.text = _text(self.source.partition("<body>")[2])
        self.summary = self._box("summary")
        self.verdict = self._box("verdict")
        self.drawn = re.findall(r'<section class="matrix".*?<h3>(.*?)</h3>', self.source, re.DOTALL)
        self.images = re.findall(r'src="data:image/webp;base64,(.*?)"', self.source)

    def _box(self, name):
        """Return the tone and the heading of a coloured box, if the page has it."""
        found = re.search(rf'id="{name}" class="(\w+)">\s*<h\d>(.*?)</h\d>', self.source)
        return found and (found[1], _text(found[2]))

    def table(self, after):
        """Return the rows of the first table after some markup, with their cells by title."""
        rest = self.source[self.source.index(after) :]
        head, body = re.search("<thead>(.*?)</thead>(.*?)</table>", rest, re.DOTALL).groups()
        titles = _cells("th", head)
        rows = body.split("<tr>")[1:]
        return [dict(zip(titles, _cells("td", row), strict=True)) for row in rows]

    @property
    def libraries(self):
        return {row["Sample"]: row for row in self.table('id="libraries"')}

    @property
    def matrices(self):
        return self.table('id="matrices"')

    @property
    def results(self):
        return {row["Sample"]: row["Result"] for row in self.matrices}
