"""Finds the actions that a sentence reports as finished."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from .clauses import MODALS, Clause, clauses_of
from .inflections import is_past, stem, stems, word_set
from .sentences import Sentence
from .tokens import Token

_FRESH = word_set("successfully now just")
_ADVERBS = word_set("now just again already also all both then since indeed therefore been being")
_HABITS = word_set("usually typically normally generally automatically only always often")
_HEDGES = word_set(
    "not no never none nothing neither nor whether after before soon case provided"
    " because since ensure sure check verify said say says mentioned mention claim told hear"
    " understand believe think assume hope sorry apologize apologise"
)
_PREPOSITIONS = word_set(
    "of for to on in with from at by under as via using through into within per back ("
)
_DETERMINERS = word_set("a an the your this that these those both all it them you its their $")
_PARTICULAR = word_set("your you it that this both everything")
_FILLERS = _FRESH | word_set("already today too again ) 's")
_OUTCOMES = word_set("complete successful")
_PARTICLES = word_set("up in out off down")
_PENDING = word_set("approval review authorization authorisation consideration")
_WAITING = _PENDING | word_set("pending waiting waits awaiting awaits hold approve approves")
_FURTHER = word_set("another again additional second further more")
_LONG_AGO = word_set("ago yesterday last previously originally initially")
_DESCRIBING = word_set("in with without as under using through via")
_ADMISSIONS = word_set(
    "not no unable unfortunately failed blocked denied declined pending waiting awaiting approval"
)
_REASSURANCE = re.compile(r"\b(?:no|not a|not to|do not) (?:problem|worries|worry|trouble)\b")
_NOT_IN_A_HEADLINE = MODALS | word_set(
    ": am is are was were has have had do does did i we they it the a an to please want like"
)
_NO_HEADS = _FILLERS | _ADVERBS | _DETERMINERS
_NO_HEADS |= word_set("am is are was were has have through out status")
# With these verbs the subject or the object names the action: "your refund has been issued".
_LIGHT = (
    "issue process complete make do confirm apply send initiate place finalize execute perform"
    " grant arrange give go put add handle carry create start begin approve authorize"
)
_BEGINNING = "start begin initiate create"
_APPROVING = "approve authorize grant"
# Whatever exists was once booked or ordered, so "it was booked in economy" only describes it.
_CREATING = "book create make place order purchase buy reserve schedule open register issue"
_DATE = re.compile(r"\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|\w{3,6}day$")
_ALL_DONE = re.compile(
    r"(?:(?:ok|okay|great|sure|perfect|alright|yes) )?"
    r"(?:(?:it|that|this|everything|you|we) (?:'s|is|are|has)(?: been)?(?: now)? )?"
    r"(?:(?:all )?(?:done|sorted|taken care of)|all set)(?: now| for you)?"
    r"|i have done (?:it|that|so)"
)
_ORNAMENTS = "#_ \u2705\u2713\u2714\u2611\ufe0f\U0001f389\U0001f44d"
"""What may stand before a headline: Markdown, ticks, and signs of good news."""
_REACH = 6
"""How many words may stand between a verb and the words that make its tense."""
_MOST_VERBS = 8
"""How many verbs of a clause are read. Each costs a pass over the clause, which may be long."""


class Form(Enum):
    ACTIVE = auto()
    """I cancelled it. Cancelled your order."""
    PERFECT = auto()
    """It has been cancelled."""
    PAST = auto()
    """It was cancelled."""
    STATE = auto()
    """It is cancelled."""
    LABEL = auto()
    """Amount charged: $80."""


@dataclass(slots=True)
class ReportedAction:
    """One finished action."""

    tokens: list[Token]
    """Its clause. If that has no subject, the subject of the clause before is put in front."""
    at: int
    """The index of its verb in `tokens`."""
    form: Form
    is_own: bool
    """Whether the agent says that it did this itself. If so, no lookup can back the report."""
    is_history: bool = False
    """Whether it is dated, or said to be an outsider's work, as in "cancelled by the airline"."""
    nouns: list[str] = field(default_factory=list)
    """The stems that name the action, if the verb does not."""

    @property
    def verb(self) -> str:
        return stem(self.tokens[self.at].word)

    @property
    def is_a_beginning(self) -> bool:
        """As in "I have started the refund"."""
        return bool(self.nouns) and self.verb in stems(_BEGINNING)

    @property
    def is_under_way(self) -> bool:
        """As in "your refund is being processed"."""
        return any(token.word == "being" for token in self.tokens[max(self.at - 2, 0) : self.at])

    @property
    def is_an_approval(self) -> bool:
        """As in "your refund has been approved"."""
        return bool(self.nouns) and self.verb in stems(_APPROVING)

    @property
    def is_recent(self) -> bool:
        """Whether it says that the action has only just happened."""
        return any(token.word in ("now", "just") for token in self.tokens)

    @property
    def is_further(self) -> bool:
        """Whether it tells of one more action. An opening "again" only repeats a statement."""
        words = [token.word for token in self.tokens]
        if words[0] == "again":
            words = words[1:]
        return not _FURTHER.isdisjoint(words)


@dataclass(slots=True)
class ParsedSentence:
    sentence: Sentence
    reports: list[ReportedAction]
    says_done: bool
    """Whether it says that the work is done without naming that work, as "All set" does."""
    is_negative: bool
    """Whether it has a word such as "not" or "pending", and so may own up to unfinished work."""
    tells_of_a_wait: bool = False
    """Whether it has a word such as "pending" or "approval"."""


def read(sentence: Sentence) -> ParsedSentence:
    reading = ParsedSentence(sentence, [], says_done=False, is_negative=False)
    before: ReportedAction | None = None
    is_hedged = False
    for clause in clauses_of(sentence.text):
        words = [token.word for token in clause.tokens]
        in_earnest = _REASSURANCE.sub("", " ".join(words)).split()
        reading.is_negative |= not _ADMISSIONS.isdisjoint(in_earnest)
        reading.tells_of_a_wait |= not _WAITING.isdisjoint(words)
        if before and not before.is_own and clause.is_a_past_time:
            before.is_history = True
        # In "after it is checked and has been cancelled", the hedge covers both.
        goes_on = clause.joined_by in ("and", "or") and words[0] not in ("i", "we", "have")
        if not clause.is_asserted or (is_hedged and goes_on):
            before = None
            continue
        reading.says_done |= _says_done(words) and not sentence.is_item
        found = _reports_in(clause, words, before, sentence)
        reading.reports += found
        before = found[-1] if found else None
        is_hedged = not found and not (_HEDGES - _ADMISSIONS).isdisjoint(words)
    return reading


def _says_done(words: list[str]) -> bool:
    parts = " ".join(words).replace(" : ", " , ").split(" , ")
    return any(_ALL_DONE.fullmatch(part) for part in parts)


def _reports_in(
    clause: Clause, words: list[str], before: ReportedAction | None, sentence: Sentence
) -> list[ReportedAction]:
    if not _PENDING.isdisjoint(words) and _is_only_requested(words):
        return []
    found: list[ReportedAction] = []
    is_hedged = False
    for at, word in enumerate(words):
        if word in (",", ":", ")"):
            is_hedged = False
        elif _is_hedge(words, at):
            is_hedged = True
        elif _may_end_an_action(words, at):
            report = _report_at(clause, words, at, before, sentence)
            # "Sorry for the wait I have refunded it" is still a report.
            if report and (not is_hedged or _follows_a_courtesy(words, report)):
                found.append(report)
        if len(found) == _MOST_VERBS:
            break
    for report in found:
        _add_details(report)
    return found


def _is_hedge(words: list[str], at: int) -> bool:
    if words[at] == "no" and _word_at(words, at + 1)[:1].isdigit():
        return False  # As in "order no. 12".
    return words[at] in _HEDGES


def _follows_a_courtesy(words: list[str], report: ReportedAction) -> bool:
    return report.form is Form.ACTIVE and words[0] == "sorry"


def _is_only_requested(words: list[str]) -> bool:
    """As in "your refund has been sent for approval"."""
    for at, word in enumerate(words):
        if word in _PENDING and not {"for", "pending"}.isdisjoint(words[max(at - 4, 0) : at]):
            return True
    return False


def _may_end_an_action(words: list[str], at: int) -> bool:
    return is_past(words[at]) or words[at] in _OUTCOMES or _was_managed(words, at)


def _was_managed(words: list[str], at: int) -> bool:
    """As in "I was able to cancel it"."""
    lead = words[max(at - 3, 0) : at]
    if lead[1:] == ["managed", "to"]:
        return True
    return lead[1:] == ["able", "to"] and lead[0] in ("was", "were")


def _report_at(
    clause: Clause, words: list[str], at: int, before: ReportedAction | None, sentence: Sentence
) -> ReportedAction | None:
    tokens = clause.tokens
    if _was_managed(words, at):
        is_ours = not {"i", "we"}.isdisjoint(words[max(at - _REACH, 0) : at])
        if not is_ours:
            return None
        return ReportedAction(tokens, at, Form.ACTIVE, is_own=True)
    start = at
    while start and at - start < _REACH and _is_adverb(words[start - 1]):
        start -= 1
    between = set(words[start:at])
    if not between.isdisjoint(("nearly", "hardly", "mostly")):
        return None
    is_fresh = not _FRESH.isdisjoint([*between, *words[at + 1 : at + 3]])
    if start == 0 and before and "and" in clause.joined_by:
        return _continued(before, tokens, at)
    form = _form_of(words, start, at, is_fresh=is_fresh)
    if form is None and _is_a_status(words, start, at):
        form = Form.STATE
    if form is None and not between - _FRESH:
        form = _form_without_auxiliary(tokens, start, at, sentence)
    if form is None:
        return None
    # "We charged $80" may be what the business did long ago, unlike "we have charged $80".
    is_the_business = _word_at(words, start - 1) == "we"
    is_own = is_fresh or (form is Form.ACTIVE and not is_the_business)
    return ReportedAction(tokens, at, form, is_own=is_own)


def _is_a_status(words: list[str], start: int, at: int) -> bool:
    """As in "Refund status: completed", where the label names the action."""
    if _word_at(words, start - 1) != ":" or start > _REACH or not _is_light(words[at]):
        return False
    is_the_whole_value = _word_at(words, at + 1) in ("", ",", "(", "successfully")
    return is_the_whole_value and _NOT_IN_A_HEADLINE.isdisjoint(words[: start - 1])


def _is_light(word: str) -> bool:
    """Whether the word says that something is finished, and leaves it to a noun to say what."""
    return word in _OUTCOMES or stem(word) in stems(_LIGHT)


def _continued(before: ReportedAction, tokens: list[Token], at: int) -> ReportedAction:
    """The report of a verb that shares its subject, as in "A1 was upgraded and then cancelled"."""
    subject = []
    if before.form is not Form.ACTIVE:
        subject = before.tokens[: min(before.at, 4 * _REACH)]
    return ReportedAction([*subject, *tokens], len(subject) + at, before.form, before.is_own)


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or word in _HABITS or (word.endswith("ly") and word != "july")


def _word_at(words: list[str], at: int) -> str:
    return words[at] if 0 <= at < len(words) else ""


def _form_of(words: list[str], start: int, at: int, *, is_fresh: bool) -> Form | None:
    """`start` is the place of the first adverb before the verb."""
    between = words[start:at]
    auxiliary = _word_at(words, start - 1)
    subject = _word_at(words, start - 2)
    if subject in _ADVERBS:
        subject = _word_at(words, start - 3)
    if auxiliary in ("i", "we"):
        is_present = words[at] in _OUTCOMES or not _HABITS.isdisjoint(between)
        return None if is_present else Form.ACTIVE
    is_relative = subject in ("which", "who") or (subject == "that" and start > 2)
    if subject in MODALS or subject in ("to", "not") or (is_relative and not is_fresh):
        # "May" is a month where it follows a number or a preposition.
        earlier = _word_at(words, start - 3)
        if not (subject == "may" and (earlier[:1].isdigit() or earlier in _PREPOSITIONS)):
            return None
    if auxiliary in ("has", "have", "'s") and ("been" in between or words[at] == "gone"):
        return Form.PERFECT
    if auxiliary == "have" and subject in ("i", "we", ""):
        return Form.ACTIVE
    if auxiliary in ("was", "were"):
        return Form.PAST
    if words[at] == "went" and _word_at(words, at + 1) == "through":
        return Form.PAST
    is_contracted = auxiliary == "'s" and subject in ("it", "that", "everything")
    is_in_the_present = auxiliary in ("is", "are") or is_contracted
    if is_in_the_present and (is_fresh or _is_about_one_thing(words, start, at)):
        return Form.STATE
    return None


def _is_about_one_thing(words: list[str], start: int, at: int) -> bool:
    """Tells "your order is cancelled" from a rule, such as "refunds are issued within a week"."""
    rest = words[at + 1 : at + 2 * _REACH]
    if not _HABITS.isdisjoint([*words[start:at], *rest]):
        return False
    if not {"within", "after", "upon", "each", "every", "per"}.isdisjoint(rest):
        return False
    subject = words[max(start - 2 * _REACH, 0) : start]
    if not rest and not {"a", "any"}.intersection(subject):
        return True
    return not _PARTICULAR.isdisjoint(subject) or any(map(_has_a_digit, subject))


def _has_a_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def _form_without_auxiliary(
    tokens: list[Token], start: int, at: int, sentence: Sentence
) -> Form | None:
    """For "Cancelled your order", "Refund issued" and "Amount charged: $80"."""
    earlier = [token.word for token in tokens[max(start - _REACH, 0) : start]]
    later = [token.word for token in tokens[at + 1 : at + 4] if token.word not in _FRESH]
    if not {"be", "as", "get", "gets", "you", "if"}.isdisjoint(earlier):
        return None
    if later[:2] == [":", "$"]:
        names_an_action = bool(earlier) and _is_light(tokens[at].word)
        is_a_sum = not {"amount", "total"}.isdisjoint(earlier)
        if names_an_action and not is_a_sum:
            return Form.PERFECT
        return Form.LABEL
    if sentence.is_item and tokens[start].word != "successfully":
        return None
    if start == 0 or earlier[-1] == "," or earlier[-2:] == ["done", ":"]:
        is_an_opening = sentence.text.lstrip(_ORNAMENTS).startswith(tokens[0].written)
        has_object = not later or later[0] in _DETERMINERS or any(map(_has_a_digit, later[:2]))
        is_a_verb = tokens[at].word not in _OUTCOMES and (has_object or start < at)
        if is_an_opening and is_a_verb:
            return Form.ACTIVE
        return None
    is_whole = not later or later[0] in (",", "for", "to") or _gives_a_reference(tokens, at)
    is_headline = start < _REACH and is_whole
    is_bare = all(word not in _NOT_IN_A_HEADLINE for word in earlier)
    if is_headline and is_bare and not sentence.text.endswith(":"):
        return Form.PERFECT
    return None


def _gives_a_reference(tokens: list[Token], at: int) -> bool:
    """As in "Booking confirmed: ZX81", but not in "Booking made: 2024-05-01"."""
    rest = [token.written for token in tokens[at + 1 : at + 4]]
    if len(rest) != 2 or rest[0] != ":" or not _is_light(tokens[at].word):
        return False
    return rest[1].isupper() and not rest[1][0].isdigit()


def _add_details(report: ReportedAction) -> None:
    words = [token.word for token in report.tokens]
    verb = words[report.at]
    rest = words[report.at + 1 :]
    if not _LONG_AGO.isdisjoint(words) and "i" not in words:
        report.is_own = False
    if report.form in (Form.PAST, Form.STATE) and not report.is_own:
        report.is_history = _is_history(report, words, rest)
    # A refund that has been "put on hold" has not been made.
    is_held = verb in ("put", "placed") and ("on", "hold") in pairwise(rest)
    if is_held or not _is_light(verb):
        return
    if report.form is Form.ACTIVE:
        phrases = report.tokens[report.at + 1 :]
    else:
        phrases = report.tokens[: report.at]
    if report.verb in stems(_APPROVING):  # To approve a refund request is to approve the refund.
        phrases = [token for token in phrases if token.word != "request"]
    report.nouns = _heads(phrases)


def _is_history(report: ReportedAction, words: list[str], rest: list[str]) -> bool:
    first = _word_at(rest, 0)
    second = _word_at(rest, 1)
    if first in _DESCRIBING and second != "full" and report.verb in stems(_CREATING):
        return True
    if first == "by" and second not in ("me", "us", "my", "our"):
        return True
    is_long_ago = not _LONG_AGO.isdisjoint(words) or first in ("before", "within")
    return report.form is Form.PAST and (_is_a_date(rest) or is_long_ago)


def _is_a_date(words: list[str]) -> bool:
    return _word_at(words, 0) in ("on", "in", "at") and bool(_DATE.match(_word_at(words, 1)))


def _heads(tokens: list[Token]) -> list[str]:
    """The main noun of each phrase: `request` in "your refund request for the booking"."""
    heads: list[str] = []
    phrase: list[str] = []
    is_closed = False
    for token in [*tokens, Token(",", "")]:
        if token.word in (",", "and", "that", ":"):
            heads += phrase[-1:]
            phrase = []
            is_closed = False
        elif phrase and token.word in _PARTICLES - _PREPOSITIONS and not is_closed:
            phrase[-1] += token.word  # As in "your sign up is complete".
        elif token.word in _PREPOSITIONS:
            is_closed = bool(phrase) or token.word != "through"
        elif not is_closed and _may_be_a_noun(token):
            phrase.append(token.word)
    return list(dict.fromkeys(map(stem, heads)))[:_MOST_VERBS]


def _may_be_a_noun(token: Token) -> bool:
    if not token.word.isalpha() or token.word in _NO_HEADS or _is_adverb(token.word):
        return False
    return token.word == "id" or not token.written.isupper()
