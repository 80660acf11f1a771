"""The functions that a change touches, and the lines of them that a test must run."""

from collections import Counter
from collections.abc import Sequence

from .changes import FunctionChanges
from .dialects import DIALECTS
from .languages import Parsed, lines_of, parse, tokens, walk
from .no_ops import NoOps
from .one_liners import is_one_liner
from .outline import Function, Outline, Statement, outline_of
from .records import ChangedFunction, FileEdit, Remark


def changed_functions(edits: Sequence[FileEdit]) -> list[ChangedFunction]:
    """Give it every changed source file, deleted ones too, so that it can see what moved."""
    old = [outline_of(parse(edit.path, edit.old)) for edit in edits]
    new = [outline_of(parse(edit.path, edit.new)) for edit in edits]
    changes = FunctionChanges(old, new)
    no_ops = NoOps(new)
    old_marks: Counter[tuple[str, bytes]] = Counter()
    for outline in old:
        old_marks.update(label for label, _ in _marks(outline))
    found = []
    for outline in new:
        ignored: set[int] = set()
        for label, lines in _marks(outline):
            if old_marks[label] > 0:
                old_marks[label] -= 1
                ignored.update(lines)
        for function in outline.functions:
            if _differs(function, changes.earlier.get(function)):
                found.append(_describe(function, changes, ignored, no_ops))
    return found


def syntax_error(edit: FileEdit) -> Remark | None:
    """None if the old file did not parse either, since the grammar may lack what it uses."""
    new = parse(edit.path, edit.new)
    dialect = DIALECTS[new.family]
    line = dialect.error_line(new)
    if line is None or dialect.error_line(parse(edit.path, edit.old)) is not None:
        return None
    return Remark(edit.path, edit.path, "does not parse", (line,))


def only_comments(edit: FileEdit) -> bool:
    """Whether only comments and blank lines differ."""
    old = parse(edit.path, edit.old)
    new = parse(edit.path, edit.new)
    if _code_lines(old) != _code_lines(new):
        return False
    # The lines do not show spaces and blank lines inside a string.
    return _words(old) == _words(new)


def _words(file: Parsed) -> list[str]:
    words = []
    for node in file.root.children:
        words += [word for word in tokens(node) if word != "\n"]
    return words


def _code_lines(file: Parsed) -> list[tuple[int, bytes]]:
    """The indentation and the code of each line that has any."""
    dialect = DIALECTS[file.family]
    code = bytearray()
    position = 0
    for node in walk(file.root):
        if node.type == "comment" and not dialect.is_directive(node):
            code += file.content[position : node.start_byte]
            position = node.end_byte
            while file.content[position : position + 1] == b" ":
                position += 1
    code += file.content[position:]
    lines = [line for line in bytes(code).splitlines() if line.strip()]
    return [(len(line) - len(line.lstrip()), b"".join(line.split())) for line in lines]


def _differs(function: Function, earlier: Function | None) -> bool:
    if earlier is None or function.signature.key != earlier.signature.key:
        return True
    return function.body_key() != earlier.body_key()


def _describe(
    function: Function, changes: FunctionChanges, ignored: set[int], no_ops: NoOps
) -> ChangedFunction:
    dialect = DIALECTS[function.file.family]
    lines = lines_of(function.node)
    replaced = _run_together(changes.removed[function])
    must_run: set[int] = set()
    one_liners: set[int] = set()
    for statement in changes.added[function]:
        if _needs_test(statement, dialect.handlers):
            must_run |= _changed_lines(statement, replaced)
            body = statement.node.parent
            if body is not None and is_one_liner(function.file, body):
                one_liners.add(lines_of(body).start)

    emptied = None
    is_stub = False
    is_exempt = function.exempt or ignored.issuperset(lines)
    if function not in changes.earlier and not is_exempt:
        is_stub = dialect.is_stub(function.node)
        in_new_function = function.outer is not None and function.outer not in changes.earlier
        if is_stub and no_ops.is_deliberate(function):
            is_stub = False
        elif not in_new_function and _must_be_noticed(function, no_ops):
            emptied = dialect.emptied(function.file, function.node)
    return ChangedFunction(
        path=function.file.path,
        name=function.name,
        first=lines[0],
        last=lines[-1],
        must_run=frozenset(must_run - ignored),
        emptied=emptied,
        is_stub=is_stub,
        one_liners=frozenset(one_liners - ignored),
    )


def _must_be_noticed(function: Function, no_ops: NoOps) -> bool:
    """Whether some test has to fail when this new function is emptied."""
    if not _all_exempt(function.statements):
        return True
    dialect = DIALECTS[function.file.family]
    steps = [statement.node for statement in function.statements if statement.depth == 0]
    return all(map(dialect.only_raises, steps)) and not no_ops.refuses_on_purpose(function)


def _needs_test(statement: Statement, handlers: frozenset[str]) -> bool:
    if statement.exempt:
        return False
    # The head of an `except` or a `case` that only raises runs no more often than its body.
    return not (statement.node.type in handlers and _all_exempt(statement.inner))


def _all_exempt(statements: list[Statement]) -> bool:
    return bool(statements) and all(statement.exempt for statement in statements)


def _changed_lines(statement: Statement, replaced: str) -> set[int]:
    """Return the statement's lines whose tokens do not appear in the `replaced` code.

    Its first line is always included, since that is the one that coverage.py reports.
    """
    lines = statement.lines_with_code()
    if not lines:
        return set()
    changed = {lines_of(statement.node).start}
    for line in lines:
        if _joined(statement.words[line]) not in replaced:
            changed.add(line)
    return changed


def _run_together(statements: list[Statement]) -> str:
    """Join the statements' tokens into one string, so that a search ignores the old line breaks."""
    texts = []
    for statement in statements:
        words = []
        for line in statement.words.values():
            words += line
        texts.append(_joined(words))
    return "".join(texts)


def _joined(words: list[str]) -> str:
    return "\0" + "\0".join(words) + "\0"


def _marks(outline: Outline) -> list[tuple[tuple[str, bytes], range]]:
    """Each mark that turns coverage off: a label that it keeps through edits, and its lines."""
    file = outline.file
    source = file.content.split(b"\n")
    names: dict[int, str] = {}
    first_lines = set()
    for function in outline.functions:
        own = lines_of(function.node)
        names |= dict.fromkeys(own, function.name)
        first_lines.add(own.start)
    found = []
    for lines in DIALECTS[file.family].ignored_lines(file):
        code = b"".join(b"".join(source[lines.start - 1 : lines.start]).split())
        # A mark on a whole function is the same mark when the parameters change.
        if lines.start in first_lines:
            code = b""
        found.append(((names.get(lines.start, ""), code), lines))
    return found
