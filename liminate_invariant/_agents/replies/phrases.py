"""The words by which prose shows that some JSON is, or is not, the writer's answer.

Most are English. Those of other languages are only the commonest ways to take an answer back.
"""

import re

from ..._support.patterns import lazy_pattern


def _any_of(*patterns: str) -> re.Pattern[str]:
    return lazy_pattern("|".join(patterns), re.IGNORECASE)


_UNABLE = (
    r"\b(?:(?:i|we)(?: really| still| just)? (?:cannot|can't|can not|could not|couldn't|refuse to)"
    r"|(?:unable|not able|impossible) to)"
)

UNABLE = _any_of(rf"{_UNABLE}\b")
"""The writer could not do something. That is a doubt, unless the answer is itself a `REFUSAL`."""

REFUSAL = _any_of(
    r"^(?:no\b|not\b|false$|den[yi]|reject|refus|declin|escalat|transfer|ineligible|fail|block)"
)

COURTESY = _any_of(
    r"^\W*+(?:please |just |and )?(?:let me know|feel free|(?:do not|don't) hesitate|tell me if)",
    r"^\W*+(?:if|should) (?:you|anything|there's anything|there is anything|needed)\b",
    r"^\W*+(?:i )?hope\b|^\W*+(?:i'm |i am |i'd be )?(?:happy|glad) to\b",
    r"^\W*+(?:thanks?|cheers|enjoy|good luck|have a|(?:all )?done|(?:\w+ )?regards|best)\b",
    r"^\W*+(?:sorry|apologies|i apologi[sz]e) (?:for|about) the (?:\w+ )?(?:confusion|delay|wait)",
    r"^\W*+(?:(?:do you |would you )?(?:want|need|like)|shall i|should i|can i help|does th)",
    r"\b(?:anything else|any (?:other|more|further) )|algo m[aá]s|noch (?:etwas|fragen)",
    r"autre chose|qualcos'altro|mais alguma",
)
"""An offer, a wish or a greeting. It may be a question, and may lack its full stop."""

NOT_REAL = _any_of(
    r"\b(?:placeholders?|dummy|made[- ]up|fictional|fabricated|hypothetical(?:ly)?)\b",
    r"\b(?:guess(?:ed|ing)?|simulating|defaulting|falling back)\b",
    r"\b(?:illustrat(?:ive|ion)|provisional|tentative)\b",
    r"\b(?:just|only|merely|is|was|'s|are) (?:an? )?(?:example|sample|draft|template)s?\b",
    r"\b(?:example|sample|mock|fake) (?:value|data|output|answer|response|number|figure)s?\b",
    rf"{_UNABLE} (?:\w+ly )?(?:determine|find|tell|verify|confirm|check|access|know"
    r"|calculate|compute|see|read|look|be|answer|say|open|retrieve|reach|get|locate)\b",
    r"\b(?:i|we) (?:do not|don't|did not|didn't|have not|haven't|never) (?:actually|really|yet"
    r"|know|think|have|get|receive|run|ran|check(?:ed)?|verif(?:y|ied)|confirm(?:ed)?)\b",
    r"\b(?:no idea|no access|unsure|uncertain)\b",
    r"(?<!you are )(?<!you're )(?:\bnot|(?<!you are)n't) (?:\w+ )?(?:sure|certain|confident)\b",
    r"\b(?:cannot|can't|could not|couldn't) be (?:determined|found|verified|confirmed|read)\b",
    r"\b\w*(?:error|exception) ?:|\berror (?:has )?occurred\b|\btraceback \(|\btimed out\b",
    r"\b(?:request|lookup|call|query|tool|search|connection) (?:has )?failed\b",
    r"\bfailed to (?:open|load|read|fetch|connect|respond|parse|run)\b",
    r"\bnot found\b|\bno such\b|\b(?:does not|doesn't) exist\b",
    r"nur ein beispiel|solo un ejemplo|(?:qu'|juste )un exemple|solo un esempio|只是.{0,4}示例",
    r"nicht gefunden|erfunden|no (?:pude|encontr[eé])|inventad[oa]|pas (?:trouv|pu\b)|inventé",
)
"""The value is invented, or the writer could not find it out. It counts before the JSON too."""

OTHER_THAN_AN_ANSWER = _any_of(
    r"\b(?:example|sample|template|schema|draft|e\.g\.)\W*+$|^\W*+(?:an? |for )?example\b",
    r"^\W*+(?:(?:the|expected|required) )?(?:\w+ )?format(?: is| would be)?\W*+$",
    r"\b(?:something|look|looks) like\b|\bin the form\b(?! (?:of|that|you))",
    r"\b(?:if|once)\b.*\bi(?:'d|'ll| would| will)\b",
    r"\b(?:beispiel|ejemplo|exemple|esempio|exemplo|voorbeeld|пример)\b|示例",
    r"\b(?:action[ _]input|arguments?|args|parameters|observation|request body)\W*+$",
    r"^\W*+(?:\w+ )?input\W*+$",
    r"\b(?:tool|function)[ _](?:call|use|result|output|response)\W*+$",
    r"(?<!after )(?<!by )\b(?:calling|invoking)\b|\bfunctions\.\w++(?::\d++)?$",
    r"\b(?:i'll|i will|let me|going to) (?:now )?(?:call|invoke)\b",
    r"\b(?:tool|function|api|lookup|search) (?:returned|returns|gave|says)\W*+$|\bto=\w",
)
"""The last sentence before the JSON presents it as an example, a tool call or a tool's result."""

TAKEN_BACK = _any_of(
    r"^\W*+(?:(?:oh|but|ah|no),? )?(?:wait|hm+|actually|oops|whoops|sorry|nope|maybe|perhaps)\b",
    r"^\W*+(?:no[,.!:]|no$|or\b|unless\b|alternatively|correction|corrected|revised|edit:|update:)",
    r"\b(?:hold on|hang on|never ?mind|second thoughts?|on reflection|my (?:bad|mistake))\b",
    r"\b(?:scratch|strike|ignore|forget|make) (?:that|this|the above)\b|\btake (?:that|it) back\b",
    r"\b(?:disregard|retract|just kidding|no longer stand)\b|(?:\bnot|n't) (?:rely|trust|use th)",
    r"\bi(?:'ve| have| may have| might have)? (?:forgot|meant|mis\w+|overlooked|doubt|was wrong)",
    r"\b(?!(?<=\bif )[\w' ]{1,40}, (?:please |just )?let me know\W*$)"
    r"(?:this|that|it|these|above|answer|value|figure|number)s?(?:'s| is| was| are| seems| looks"
    r"| m(?:ay|ight) be| could be) (?:\w+ly )?(?:wrong|incorrect|inaccurate|off|a mistake|false"
    r"|outdated|stale|incomplete|unverified|not (?:right|correct|final|real|my|the \w* ?answer))\b",
    r"(?:\bnot|n't) (?:be |look |seem )?(?:right|correct|accurate|reliable|final)\b",
    r"\b(?:real|actual|true) (?:answer|value|amount|total|number|figure|result)\b",
    r"\b(?:let me|let's|i need to|i still|i must|i should|i have to|going to)\b(?! know)",
    r"^\W*+(?:now|next|then),? (?:i|we)\b|\bwill follow\b|\b(?:i'll|i will) (?:now|re|check|look)",
    r"^\W*+(?:moment\b|warte\b|nein\b|korrektur|espera\b|perd[oó]n|attend(?:s|ez)\b|non,|pardon"
    r"|aspetta|scusa|desculp|wacht\b|нет,|подожд|извин)",
    r"stimmt nicht|nicht sicher|me equivoqu|no estoy segur|me suis tromp|pas s[uû]r|ho sbagliato",
    r"等等[，,]|不对|更正|抱歉|不确定|訂正|間違|ошиб",
)
"""After the JSON, the writer doubts it, corrects it or goes on working."""

ABOUT_THE_LAST_CYCLE = _any_of(r"^\W*+(?:my|the) (?:previous|earlier|last) (?:answer|reply)\b")
"""A model that was asked again may well say that its earlier answer was wrong."""

RELATION = _any_of(
    r"(?:\b(?:of|over|under|above|below|than|from|by|in|on|at|for|within|and|plus|minus|times"
    r"|about|only|most|least|exceeds?|section|line|page|step|rule|clause|item|order|version)"
    r"|[-+*/×÷−#(\[]) ?[$€£]?$"
)
"""The number that follows is one that the answer is compared with, or worked out from."""
