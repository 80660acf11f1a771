"""The marks that models, and the programs that serve them, put around reasoning."""

import re

_NAME = (
    r"(?:\w{1,20}[:_])?(?:think|thinking|thoughts?|reason|reasoning|reflection|analysis"
    r"|scratch_?pad|monologue)(?::\w{1,20})?"
)
_FINAL = r"<\|channel\|>\s?final[^<]{0,20}(?:<\|constrain\|>[^<]{0,20})?<\|message\|>"
_END = r"<\|end\|>(?!\s*+<\|(?:start|begin|channel)\|>)"

# Each is an opening and a closing mark. A chat template may put the opening one in the prompt,
# so the closing one also counts alone.
_PAIRS = [
    (r"◁think▷", r"◁/think▷"),  # Kimi
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker, Sky-T1
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<unused94>", r"<unused95>"),  # MedGemma
    (r"\A\s*+Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (r"\A(?-i:analysis(?=[A-Z]))", r"(?-i:assistantfinal)"),  # gpt-oss, less its special tokens
    (r"\A\s*+Thinking\.\.\.\r?\n", r"\.\.\.done thinking\."),  # ollama run
    (r"\[Start thinking\]", r"\[End thinking\]"),  # llama-cli
    (r"► \**THINKING\b\**", r"► \**ANSWER\b\**"),  # aider
]
# These closing marks mean something else where nothing was opened.
_STRICT_PAIRS = [
    (r"<\|channel\|>\s?(?:analysis|commentary)", f"{_FINAL}|{_END}"),  # gpt-oss
    (rf"<\|{_NAME}\|>", rf"<\|content\|>|<\|/{_NAME}\|>|{_END}"),  # Solar
    (rf"(?m:^)```{_NAME}\r?\n", r"\n```"),
    (r"\A\s*+Here(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),  # Granite
    (r'<details type="reasoning"', r"</details>"),  # Open WebUI
]

OPENING = "|".join(
    [rf"<{_NAME}(?:\s[^<>]{{0,200}}+)?(?<!/)>", *(pair[0] for pair in _PAIRS + _STRICT_PAIRS)]
)
CLOSING = "|".join(
    [rf"<\|?/{_NAME}[\s|]?>", _FINAL, r"<\|content\|>", *(pair[1] for pair in _PAIRS)]
)

_TOKENS = (
    r"<\|(?:start|begin)\|>assistant|<\|\w{1,30}\|>|<turn\|>|<end_of_turn>|\[END FINAL RESPONSE\]"
)
_LEADING = re.compile(rf"(?:\s*+(?:{_TOKENS}))*+")
_TRAILING = re.compile(rf"(?:(?:{_TOKENS})\s*+){{1,5}}\Z")
_ANSWER_TAG = re.compile(r"<(answer|response|output|solution)>(.*)</\1>", re.DOTALL | re.IGNORECASE)


def closing_of(opening: str) -> re.Pattern[str]:
    """What ends the reasoning that this mark began. A mark between backticks is only quoted."""
    mark = _closing_mark(opening)
    return re.compile(rf"(?<!`)(?:{mark})|(?:{mark})(?!`)", re.IGNORECASE)


def _closing_mark(opening: str) -> str:
    for start, end in _PAIRS + _STRICT_PAIRS:
        # The letter stands for the text after the mark, at which one pattern looks.
        if re.match(start, opening + "A", re.IGNORECASE):
            return end
    tag = opening[1:-1].split()[0]
    return rf"</{re.escape(tag)}\s?>"


def bare_answer(text: str, *, reasoned: bool) -> str:
    """The text without the tokens and tags that such models put around their answer."""
    text = _TRAILING.sub("", _LEADING.sub("", text, count=1)).strip()
    if reasoned:
        tagged = _ANSWER_TAG.fullmatch(text)
        if tagged:
            return tagged[2].strip()
    return text
