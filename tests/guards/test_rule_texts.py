from datetime import date

import pytest

from liminate_invariant import ContractError, EffectBlocked, Guard, Hidden


def test_a_rule_that_is_declared_by_name_compares_a_nested_fact_with_an_argument():
    guard = Guard()
    order = {"customer": {"id": "ann"}}
    guard.rule("cancel", "require id of customer of order is who", facts=lambda: {"order": order})

    @guard.tool
    def cancel(who):
        return "done"

    with guard.session("s"):
        assert cancel("ann") == "done"
        with pytest.raises(EffectBlocked, match="bob"):
            cancel("bob")


def test_an_unquoted_word_that_is_no_argument_is_refused_once_the_tool_is_known():
    guard = Guard()
    guard.rule("cancel", "forbid status of order is shipped", facts=lambda order_id: {})
    with pytest.raises(ContractError, match="'shipped' is not quoted"):
        guard.attach("cancel", ["order_id"])


def reason_for(contract, secret):
    guard = Guard()
    pay = guard.tool(contract, facts=lambda: {"secret": Hidden(secret)}, name="pay")(lambda fee: 0)
    with guard.session("s"), pytest.raises(EffectBlocked) as blocked:
        pay(5000)
    return str(blocked.value)


@pytest.mark.parametrize(
    ("rule", "secret", "reason", "is_kept"),
    [
        ("fee is below secret", 1200, "ask a manager within 2 days", True),
        ("fee is below secret", 1200, "the most is $1,200.00", False),
        ("fee is below most of secret", {"most": 12.5}, "the most is 12.5", False),
        ('secret is "open"', "frozen", "the account must be in good standing", True),
        ('secret is "open"', "frozen", "it is Frozen", False),
        ("secret is above 2030-01-01", date(2020, 2, 3), "it ended on 2020-02-03", False),
    ],
)
def test_a_hidden_fact_keeps_a_reason_that_does_not_quote_it(rule, secret, reason, is_kept):
    message = reason_for(f'require {rule} because "{reason}"', secret)
    assert "not shown" in message
    assert (f"Reason: {reason}." in message) == is_kept


def test_the_reason_does_not_tell_which_part_of_a_block_a_hidden_fact_broke():
    contract = """
        when fee is above 0
          require secret is above 10 because "too low"
          require secret is below 20 because "too high"
    """
    assert reason_for(contract, 5) == reason_for(contract, 25)
