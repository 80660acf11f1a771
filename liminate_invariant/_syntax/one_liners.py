"""Python's bodies that share a line with their head, as in `if late: fee = 5`.

That line counts as run even if only the head ran. So the body is measured in a copy of the file in
which it has a line of its own. The tools of the other languages tell the two apart by themselves.
"""

from tree_sitter import Node

from .languages import Parsed, lines_of, tokens, walk

_NOTHING = (["pass"], ["..."])


def is_one_liner(file: Parsed, body: Node | None) -> bool:
    if file.family != "python" or body is None or body.type != "block":
        return False
    colon = body.prev_sibling
    if colon is None or colon.end_point.row != body.start_point.row:
        return False
    return tokens(body) not in _NOTHING


def spread_out(file: Parsed) -> tuple[bytes, dict[int, int]]:
    """The file with each such body on a new line, and that line's number by its old number."""
    pieces = []
    position = 0
    moved: dict[int, int] = {}
    for body in walk(file.root):
        if not is_one_liner(file, body):
            continue
        head = body.parent
        assert head is not None
        indent = file.content[head.start_byte - head.start_point.column : head.start_byte]
        pieces += [file.content[position : body.start_byte], b"\n", indent, b" "]
        position = body.start_byte
        line = lines_of(body).start
        moved[line] = line + len(moved) + 1
    pieces.append(file.content[position:])
    return b"".join(pieces), moved
