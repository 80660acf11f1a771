"""The only reasons for which either verdict will do.

A case gets one of them only if that very question changes its verdict. Do not add a row to make
a disagreement go away: decide which side is wrong.
"""

TWO_WAYS = "two ways"
REACH = "reach"
NO_VALUE = "no value"
KINDS = "kinds"
UNFAILING = "unfailing"

EITHER_WILL_DO = {
    TWO_WAYS: "It passes in every reading, unless one value is read in two ways at once.",
    REACH: "A near miss is also searched, or is spelled out for another value.",
    NO_VALUE: "A part that decides nothing divides by zero, or takes the extreme of no items.",
    KINDS: "A text meets a number that it spells, and neither source outranks the other.",
    UNFAILING: "It was refused as a claim that cannot fail, and a search found no way to fail it.",
}
