"""Inputs at and past each limit. `python oversized.py NAME...` tries them under caps.

Each runs in a process of its own and gives one line of JSON: what was said, and the cost.
"""

import gc
import json
import os
import resource
import sys
from itertools import product
from pathlib import Path

import liminate_invariant as invariant

CPU_SECONDS = 40
MEMORY = 512 << 20
CASES = {}

CAP = "require x is below 5"
LONG = list(range(1, 99_000))
TEXT = "t" * 3_900_000


def lines(pattern, count):
    return "".join(pattern.format(n=n, next=n + 1) + "\n" for n in range(count))


def doubling(first, levels, known="remember a number called x with 1"):
    start = f"{known}\ndefine p0: {first}\n"
    return start + lines("define p{next}: x is p{n} and x is p{n}", levels)


def run(contract, agent, **options):
    if not callable(agent):
        answer, agent = agent, lambda task: answer
    result = invariant.run_sync(contract, agent, max_cycles=1, **options)
    result.model_dump_json()
    if result.converged:
        return "converged"
    said = [failure["message"] for report in result.history for failure in report.failures[:1]]
    said = [str(result.error or ""), *said, result.escalated[-1].message]
    return " ".join(dict.fromkeys(filter(None, said)))


def case(name, expected, contract, answer=dict, **options):
    """`contract` and `answer` are functions, so that only the case that runs is built."""
    CASES[name] = expected, lambda: run(contract(), answer(), **options)


def nested(depth, width=1):
    value = [1]
    for _ in range(depth):
        value = [value] * width
    return value


def squarings(first, joint="\n"):
    steps = lines("remember a number called n{next} from n{n} multiplied by n{n}", 35)
    text = f"remember a number called n0 from {first}\n{steps}".strip().replace("\n", joint)
    return text + "\nrequire n35 is above 1"


def printing(code, probe=invariant.probes.output):
    return {"probes": {"x": probe([sys.executable, "-c", code], samples=1, timeout=20)}}


# What the engine would never finish.
GROW = "remember how to grow: add 1 to xs\neach xs grow\nrequire xs includes 1"
case("list grown as it is walked", "never end", lambda: GROW)
case("doubling predicates", "too large", lambda: doubling("is 1", 40) + "require x is p40")
case(
    "doubling compositions",
    "too large",
    lambda: (
        f"remember how to c0: {CAP}\n"
        + lines("remember how to c{next}: choose if x is 1: c{n} otherwise c{n}", 40)
        + "c40"
    ),
)
case("composition that calls itself", "line 1", lambda: "remember how to go: go\ngo")
case("squared constant", "too large", lambda: squarings("2 plus 1"))
case("squared input", "too large", lambda: squarings("x plus 1"), lambda: {"x": 2})
case("squared in one line", "without bound", lambda: squarings("x plus 1", " then "))

# A contract's size and nesting.
case("long contract", "1,000,000 characters", lambda: f"{CAP}\n" * 1_000_000)
case("endless file", "1,000,000 characters", lambda: Path("/dev/zero"))
case("500 terms", "nested", lambda: CAP + " and x is 1" * 500)
case("9,000 terms", "nested", lambda: CAP + " and x is 1" * 9_000)
case("9,000 sums", "nested", lambda: CAP + " plus 1" * 9_000)
case("long sequence", "too large", lambda: CAP + " then show x" * 21_000)
case("long word", "256 characters", lambda: "require x is 1," + "1" * 900_000 + "x")
case("long line that does not parse", "line 1", lambda: "a list called " * 70_000)
case(
    "long run of spaces",
    "converged",
    lambda: "require x" + " " * 900_000 + "is 1",
    lambda: {"x": 1},
)
case(
    "chain of predicates",
    "nested",
    lambda: "define p0: is 1\n" + lines("define p{next}: x is p{n}", 9_000) + "require x is p9000",
)
case(
    "chain of inputs",
    "rest on",
    lambda: lines("remember a number called n{next} from n{n} plus x{n}", 8_000) + CAP,
)
case(
    "claims on a long chain",
    "n6000 is 1",
    lambda: (
        lines("remember a number called n{next} from n{n}", 6_000)
        + lines("require n6000 is 0", 6_000)
    ),
    lambda: {"n0": 1},
)
case(
    "open claims on a long chain",
    "too much work",
    lambda: (
        lines("remember a value called n{next} from n{n}", 6_000)
        + "require n0 is y\nrequire y is n0\n"
        + lines("require n6000 is y", 6_000)
    ),
    lambda: {"n0": 1, "y": 1},
)
case(
    "chains of lists",
    "nested too deeply",
    lambda: (
        lines("require u{n} includes u{next}\nrequire v{n} includes v{next}", 3_000)
        + "require u0 is v0"
    ),
)
case(
    "chain of texts",
    "No value was given",
    lambda: lines('require x{next} is "t{n}" and x{next} is x{n}', 12_000),
)
case(
    "long text, written out",
    "too large",
    lambda: doubling(f'is "{TEXT[:900_000]}"', 11, 'assign x to "u"') + "require x is p11",
    lambda: {"x": "u"},
)
case(
    "long list in an explanation",
    "must be one of",
    lambda: (
        "gather xs from 1 to 10000\n" + doubling("xs includes y", 9) + "require x is 1 and x is p9"
    ),
    lambda: {"y": 0},
)
case("many ranges", "too much work", lambda: lines("gather g{n} from 1 to 10000", 3_000) + CAP)

# The work of judging an answer.
WALK = "require each i in xs i is above 0"
CASINGS = [(letter, letter.upper()) for letter in "abcdefghijklm"]
SEARCH = "remember how to search: forbid ys includes 0\n"
case("one walk", "converged", lambda: WALK, lambda: {"xs": LONG})
case("many walks", "too much work", lambda: lines(WALK, 3_000), lambda: {"xs": LONG})
case(
    "wide rule in a walk",
    "too much work",
    lambda: (
        doubling("is above 0", 11, "remember a number called x from y")
        + "require each i in xs i is p11"
    ),
    lambda: {"xs": LONG, "y": 1},
)
case(
    "search in a walk",
    "converged",
    lambda: f"{SEARCH}each xs search",
    lambda: {"xs": LONG, "ys": LONG},
)
case(
    "many searches in a walk",
    "too much work",
    lambda: lines("require each i in xs xs includes i", 3_000),
    lambda: {"xs": LONG},
)
case(
    "search among many near misses",
    "too much work",
    lambda: "require each i in xs ys not includes i",
    lambda: {"xs": ["abcdefghijklm_"] * 90_000, "ys": list(map("".join, product(*CASINGS)))},
)
case(
    "search in a list made in the same line",
    "too much work",
    lambda: f"{SEARCH}gather ys from 1 to 10000 then each xs search",
    lambda: {"xs": LONG, "ys": [1]},
)
case(
    "search in an argument",
    "too much work",
    lambda: "remember how to go from v: forbid v includes 0\neach xs go from xs",
    lambda: {"xs": LONG},
)
case(
    "long text copied in a walk",
    "too much work",
    lambda: 'remember how to go: add t to ys\neach xs go\nrequire ys includes "u" and t is "u"',
    lambda: {"xs": LONG, "ys": ["v"], "t": TEXT},
)
case(
    "many copies of a list",
    "too much work",
    lambda: lines(
        "remember a list called k{n} from keep xs where each is above 0\nrequire k{n} includes 1",
        3_000,
    ),
    lambda: {"xs": LONG},
)
case(
    "many failures on a list",
    "too much work",
    lambda: lines("require xs includes 0", 3_000),
    lambda: {"xs": LONG},
)
case(
    "many failures on a text",
    "too much work",
    lambda: lines("require t is done", 3_000),
    lambda: {"t": TEXT},
)
case(
    "many failures on an invalid value",
    "a plain number",
    lambda: lines(CAP, 3_000),
    lambda: {"x": LONG},
)
case(
    "many words given as names",
    "too much work",
    lambda: (
        "remember a list called ws with "
        + " and ".join(f"w{n}" for n in range(9_000))
        + "\nrequire ws includes x"
    ),
    lambda: {"x": "w8999"} | {f"w{n}": "u" for n in range(9_000)},
)

# Values and answers.
case("many items", "1,000,000 items", lambda: CAP, lambda: {"x": [0] * 5_000_000})
case("shared items", "1,000,000 items", lambda: CAP, lambda: {"x": nested(30, width=9)})
case("deep value", "32 deep", lambda: CAP, lambda: {"x": nested(5_000)})
case("long text", "16,000,000 characters", lambda: CAP, lambda: {"x": TEXT * 9})
case(
    "many given items",
    "2,000,000 items",
    lambda: "require xs includes 1",
    given={"xs": nested(30, width=9)},
)
case("long number", "too large", lambda: CAP, lambda: {"x": 1 << 99_000_000})
case("many keys", "converged", lambda: CAP, lambda: dict.fromkeys(map(str, LONG), 1) | {"x": 1})
for name, value in (("lists", LONG), ("texts", TEXT), ("oversized lists", LONG * 2)):
    case(
        f"many keys with {name}",
        "an answer of more than",
        lambda: "require x includes 1",
        lambda value=value: dict.fromkeys(map(str, LONG), value) | {"x": [1]},
    )
for name, shape in (("deep", (300, 1)), ("shared", (30, 9))):
    case(
        f"{name} memory",
        "memory",
        lambda: CAP,
        lambda shape=shape: lambda task: invariant.AgentResponse({"x": 1}, memory=nested(*shape)),
    )

# Replies and commands.
for name, expected, reply in (
    ("long reply", "1,000,000 characters", lambda _: TEXT * 9),
    ("deep reply", "Reply with", lambda _: '{"x":' * 190_000),
    ("reply of many objects", "Reply with", lambda _: '{"x" ' * 190_000),
):
    case(name, expected, lambda: CAP, lambda reply=reply: invariant.simple(reply))
FLOOD = "import sys\nfor _ in range(600): sys.stdout.write('y' * 1_000_000)\n"
case("flood as a value", "32,000,000 bytes", lambda: CAP, **printing(FLOOD))
case(
    "flood as a detail",
    'x is "fail"',
    lambda: 'require x is "pass"',
    **printing(FLOOD + "sys.exit(1)", invariant.probes.command),
)


def attempt(name):
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        return CASES[name][1]()
    except invariant.InvariantError as error:
        return str(error)
    except BaseException as error:
        return f"raw {type(error).__name__}"


def capped(name):
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        os.write(write, attempt(name)[:4_000].encode())
        os._exit(0)
    os.close(write)
    with open(read, encoding="utf-8") as pipe:
        said = pipe.read()
    _, status, used = os.wait4(child, 0)
    cost = {"seconds": round(used.ru_utime + used.ru_stime, 1), "mib": used.ru_maxrss >> 10}
    return {"name": name, **cost, "said": f"killed ({status})" if status else said}


if __name__ == "__main__":
    # A first run loads most of the package, which each case would otherwise do again.
    run(CAP, {"x": 9})
    gc.freeze()
    for name in sys.argv[1:] or CASES:
        print(json.dumps(capped(name)), flush=True)
