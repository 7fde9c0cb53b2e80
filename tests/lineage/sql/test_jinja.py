import pytest

from mac_agent.lineage.sql.jinja import has_jinja, relation_calls, replace_relations, strip_jinja

MODEL = """{{ config(meta={'mac': {'scope': 'row'}}) }} {# {{ ref('old') }} #}
select {{ cents('amount') }} from {{- ref('orders') -}} {% if is_incremental() %}where true{% endif %}"""


def test_only_expressions_with_output_are_replaced():
    assert strip_jinja(MODEL, lambda _: " x ").split() == ["select", "x", "from", "x", "where", "true"]


def test_statements_can_be_kept():
    assert has_jinja(strip_jinja(MODEL, lambda _: "x", keep_statements=True))


@pytest.mark.parametrize(
    ("tag", "names", "is_plain"),
    [
        ("{{ ref('orders') }}", ["orders"], True),
        ('{{source("shop", "orders")}}', ["shop", "orders"], True),
        ("{{ ref('orders', v='2') }}", ["orders"], False),
        ("{{ ref('orders' ~ suffix) }}", ["orders"], False),
    ],
)
def test_a_relation_call_gives_its_names(tag, names, is_plain):
    (call,) = relation_calls(f"select * from {tag}")

    assert (call.tag, call.names, call.is_plain) == (tag, names, is_plain)


def test_strings_and_comments_are_skipped_only_on_request():
    code = """select '{{ ref("a") }}' from {{ ref('b') }} -- {% x %}"""
    replaced = replace_relations(code, lambda call: call.names[-1], skip_quoted=True)

    assert replaced == """select '{{ ref("a") }}' from b -- {% x %}"""
    assert has_jinja(replaced)
    assert not has_jinja(replaced, skip_quoted=True)
    assert replace_relations(code, lambda call: call.names[-1]) == "select 'a' from b -- {% x %}"
