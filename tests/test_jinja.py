"""The Jinja language against jinja2, as transformers sets it up: the same text, or an error from both."""

import random
import unicodedata

import pytest
from chat_templates import Renderer, reference

VARIABLES = {
    "s": " Grüße, 世界 🦙\u00a0\n",
    "long": "añb🦙 " * 30,
    "n": 7,
    "xs": [3, 1, 2],
    "words": ["b", "A", "a", "Ü"],
    "d": {"b": 1, "A": [0.1, None, True], "items": {"é": 'it\'s "q"\\\x01\x7f🦙'}, "e": {}},
    "people": [{"name": "bo", "age": 3, "pet": {"n": 1}}, {"name": "Al", "age": 3}, {"name": "cy", "age": 1}],
}

EXPRESSIONS = r"""
1 + 2 * 3 ** 2 ** 2 - 7 // -2 + -7 % 3, 1 / 4, 2 ** -1, -7.5 // 2, 7.5 % -2, true + true, 1 + 2 * 3, 1 ~ 2 * 3
0x1f, 0b11, 0o17, 1_000, 1e3, 1.5e-7, 1e16, 123456789012345678.0, 0.1 + 0.2, 5e-324, -0.0, 100.0, 0.0001
'a' "b", '\x41\101\u00e9\U0001f999\n\q\é', "it's", 'both \' "', '\u200b\xa0\t', (), (1,), {1: {2: 3}}, [nope]
1 < 2 < 3, 3 > 2 > 2, [1, 2] < [1, 3], (1,) <= (1,), 'é' > 'z', 1 == 1.0 == true, [] == (), {1: 2} == {1.0: 2}
0 or '' or 'x', 1 and [] and 2, not 1 in xs, 4 not in xs, 'ü' in s, 'b' in d, 1 in nope, 1 if 0, 1 if 0 else 2 if 1
xs[-1], xs[5], xs.0, s[4], s[::-1], s[-4:], s[2:9:3], xs[1:], xs[:-9], long[101], long[7], long[140:], long[-3]
d['items'], d.b, d.nope, d.get('x'), d.get('x', 1), d.keys(), d.values(), d.items(), d.e['items'] is defined
xs * 2, 2 * 'ab', 'a' * -1, xs + xs, (1,) + (2,), none.a, n[0], d[xs], d.update is defined, d.copy() == d
d | tojson, d | tojson(indent=2, sort_keys=true), d | tojson(true), d | tojson(separators=(',', ':'), indent='\t')
{1: 2, none: (1, 2), 1.5: 'nan' | float} | tojson, [] | tojson(indent=0), [[1]] | tojson(indent=0)
s | trim, s | trim(' G\n'), s | length, s | upper, 'ǆa ﬁ-b(c' | title, 'ßA' | capitalize, 'ΑΣ Σ ΑΣΑ İ' | lower
s | center(20), s | wordcount, long | truncate(12), long | truncate(12, true, '…', 0), s | replace('', '-', 3)
'a\n\nb\r\nc\n' | indent, 'a\n\nb' | indent(1, true, true), 'a\u2028b' | indent('>'), none | string, nope | string
nope | default(1), '' | d(1), '' | default(1, true), nope | default, nope | length, nope | list, nope | items | list
'<a>' | safe + '<\'&">', '<' + '>' | safe, '<' | safe ~ '<', '<' | e | e, 'a' | safe is escaped, 'a' is escaped
' 12 ' | int, '1.9' | int, 'x' | int(5), 'ff' | int(base=16), none | int, '.5e1' | float, 'x' | float, -3 | abs
2.5 | round, 2.675 | round(2), 1250 | round(-2), 2.11 | round(1, 'ceil'), -2.11 | round(1, 'floor'), 3 | round
words | sort, words | sort(true, true), words | unique | list, words | min, words | max(true), [] | max, xs | sum
people | sort(attribute='age,name'), people | sum('age', 1), people | join('/', 'name'), people | max(attribute='age')
people | map(attribute='pet.n', default=0) | list, words | map('replace', 'a', 'x') | list, none | map('x') | list
people | selectattr('pet') | list, people | rejectattr('age', '>', 1) | list, xs | select('odd') | list
xs | reject('in', [1]) | list, not ([] | select), xs | first, xs | last, s | first, [] | last, xs | select | first
d | dictsort, {'a': 2, 'b': 1} | dictsort(by='value', reverse=true), d | items | list, d | list, s | list
xs | reverse | list, s | reverse, xs | batch(2) | list, xs | batch(2, 0) | list, range(9, 0, -2) | list, range(3)[-1]
(range(40) | list * 2) | unique | list, dict(range(80) | batch(2))[62], dict(d, b=2).b, namespace({'a': 1}, b=2)
n is odd, n is not even, n is divisibleby 7, n is ge(7), none is sameas none, 0 is false, true is number
d is sequence, d.keys() is sequence, nope is iterable, n is iterable, range is callable, 'trim' is filter, 'x' is test
'%s|%5d|%-5s|%05.1f|%x|%r|%%|%+d|%.2s' % ('é', 3, 'é', -2.25, 255, 'a', 1.9, s), '%(b)s' % d, '%s-%s' | format(1, xs)
'{}{{}}{!r:>6}{:é^7.2f}{:+04d}{a}'.format(none, 'a', 1.005, 3, a=xs), '{1}{0:<3}'.format(1, 2), '{0}'.format(*xs)
s.split(), s.split(None, 1), s.rsplit(None, 1), 'a,,b'.split(','), 'aaa'.rsplit('aa'), 'a,b,c'.split(',', maxsplit=1)
s.strip(), s.lstrip(' G'), s.rstrip('\n\xa0🦙'), 'a\r\nb\x0c'.splitlines(), 'a\nb'.splitlines(true), '-'.join(words)
s.find('世'), long.rfind('🦙'), long.index('b', 9, -3), s.find('', 99), long.count('ñ'), s.count(''), s.rindex('e')
s.startswith((' G', 'x')), s.endswith('ü', 0, 4), s.partition(','), s.rpartition('#'), s.removeprefix(' G')
s.removesuffix('\n'), 'é'.ljust(3, '·'), 'é'.rjust(3), 'ab'.center(5), '-1'.zfill(4), "it's a ǆ".title(), s.lower()
'a1'.isalnum(), 'é'.isalpha(), '٣'.isdigit(), ''.isspace(), 'é'.isascii(), 'A1'.isupper(), 'a' is lower, 'a' is upper
xs.index(2), xs.count(1), strftime_now('%Y, é %% %z%-Y') | length, bos_token, tools, documents, add_generation_prompt
"""

TEMPLATES = [
    "a\r\n  {% if 1 %}\r\n\tb\r  {# c #}\n {%+ endif +%}\n {{ 1 }}\n \u00a0{{- 2 -}} \n x {#- -#} \n\n",
    "  {% raw %}\n{{ a }}\n  {% endraw %}\n {%- raw -%} {% {%- endraw -%} {{ '}}' }}{{ {'a': {}} }}{ }",
    "{% for x in xs %}{{ n }}{% set n = x %}{{ n }}{% endfor %}{{ n }}",
    "{% for x in xs %}[{{ n }}{{ s }}]{% endfor %}{% set n = 1 %}{% if 0 %}{% set s = 1 %}{% endif %}",
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle(1, 2), loop.changed(x > 1), loop.depth }}{% endfor %}",
    "{% set ns = namespace(on=1) %}{% for x in xs if ns.on %}{{ x }}{% set ns.on = x != 1 %}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ loop.last }}{{ loop.length }}{% endfor %}{% for x in [] %}{% else %}no{% endfor %}",
    "{% for x in xs %}{% if x == 3 %}{% continue %}{% elif x == 1 %}{% break %}{% endif %}{% else %}e{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth0) }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% macro m(a, b=a ~ n, c=2) %}{{ a, b, c, later }}{% endmacro %}{% set later = 1 %}{{ m(1) }}{{ m(c=0) }}",
    "{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, x=3) }}{{ m(*xs, **{'y': 1}) }}",
    "{% macro f(i) %}{{ i }}{{ f(i - 1) if i }}{% endmacro %}{{ f(40) }}",
    "{% macro m() %}<{{ caller(1) }}{% endmacro %}{% for x in xs %}{% call(a) m() %}{{a+x}}{% endcall %}{% endfor %}",
    "{% set t | trim | upper %} a{{ n }} {% endset %}{{ t }}{% filter replace('a', 'b') %}aa{% endfilter %}",
    "{% with n = 1, m = n %}{{ n, m }}{% endwith %}{% generation %}{% set n = 2 %}{{ n }}{% endgeneration %}{{ n }}",
    "{% set once = xs | map('string') %}{{ once | first }}{{ once | list }}{{ once | list }}",
    "{% set a = long + long %}{% set b = a + 'b' %}{% set c = a + 'c' %}{% set e = 'e' + b %}{{a,'f'+e,'g'+e,c}}",
    "{% set ns = namespace() %}{% for x in long %}{% set ns.l = (ns.l or []) + [x ~ 1] %}{% endfor %}{{ ns.l }}",
    "{% for x in ['é', 'ab'] %}{% set t = x * 80 %}{{ t | length }}{% endfor %}",
]

FAILURES = [
    *("{{ " + e + " }}" for e in ["nope.a", "nope + 1", "1 / 0", "'a' + 1", "1 < 'a'", "xs.append(1)", "n | length"]),
    *("{{ " + e + " }}" for e in ["nope | tojson", "xs | select | length", "n | nope", "n[1:]", "1 +", "(1", "'a"]),
    *("{% " + s + " %}" for s in ["if 1", "endif", "break", "set n.a = 1", "set a, b = xs", "include 'x'"]),
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% for x in n %}{% endfor %}",
    "{# a",
    "{% raw %}a",
]


@pytest.fixture(scope="module")
def burro(sanitized):
    with Renderer(sanitized) as renderer:
        yield renderer


def agree(burro, template, **variables):
    """Checks the template, and returns whether it rendered."""
    ours, theirs = (render(template, **VARIABLES, **variables) for render in (burro.render, reference))
    assert ours.get("text") == theirs.get("text"), (template, ours, theirs)
    return "text" in ours


def test_expressions(burro):
    for line in EXPRESSIONS.strip().splitlines():
        assert agree(burro, "{{ " + line + " }}"), line


def test_statements_and_white_space(burro):
    for template in TEMPLATES:
        assert agree(burro, template), template


def test_what_jinja2_refuses_is_refused(burro):
    for template in FAILURES:
        assert not agree(burro, template), template


@pytest.mark.parametrize("operation", ["c.upper()", "c.lower()", "c.title()", "[c]", "c.strip()", "c | tojson(true)"])
def test_characters(burro, operation):
    """Leaves out characters newer than Unicode 3.2, where Python's tables and utf8proc's may differ."""
    codes = [*range(0x3100), *range(0xFB00, 0x10000), *range(0x10400, 0x10450)]
    text = [chr(code) for code in codes if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn"]
    template = "{% for c in text %}{{ " + operation + " }}<>{% endfor %}"
    ours, theirs = (render(template, text=text)["text"].split("<>") for render in (burro.render, reference))
    assert [(c, a, b) for c, a, b in zip(text, ours, theirs, strict=False) if a != b] == []


# In a rule, a capital after $ stands for any rule of that letter. The first rules of each are its leaves.
GRAMMAR = {
    "I": "n;0;1;-2;3;$I + $I;$I - $I;($I) * $I;($I) // $I;($I) % $I;($S) | length;($L)|count;($S).find($S);($A) | int",
    "S": "s;long;'';'ñ';' a B';$S + $S;($A) ~ ($A);($S)[$I:$I];($S)[$I::$I];($S) | trim;($S).title();($L) | join($S);"
    "($S).strip($S);($S) | replace($S, $S, $I);($A) | tojson(indent=$I);($A) | string;($S) | indent($I);($S) * ($I)",
    "L": "xs;words;[];[n];people;[$A, $A];$L + $L;($L)[$I:$I:$I];($S).split($S, $I);($S).rsplit(none, $I);($A) | list;"
    "($L) | sort;($L) | select | list;($L) | map('string') | unique | list;range($I, $I) | list",
    "A": "a;b;none;d;0.1;$I;$S;$L;($A) == ($A);($A) < ($A);($A) in ($A);not $A;$A and $A;$A or $A;($A)[$I];{$S: $A};"
    "($A) if ($A) else ($A);($A) | default($A);($A) is sequence;($I) / ($I);($A) + ($A);ns.v",
    "V": "a;b;n;a;b",
    "W": ";;-;+;",
    "T": " ;\n;x;\n  ;{{ a, b, n }};$T$T;$T$T$T;{{$W ($A) }};{#$W c $W#};{%$W set $V = $A $W%}$T;{% set ns.v = $A %}$T;"
    "{%$W if ($A) $W%}$T{% elif a %}$T{%$W else %}$T{% endif $W%};{% set $V %}$T{% endset %}$T;"
    "{% for $V in ($L)[:3] if ($A) $W%}$T{{ loop.last }}{% else %}$T{%$W endfor %};{% with $V = $A %}$T{% endwith %};"
    "{% macro m($V) %}$T{% endmacro %}$T{{ m($A) }}",
}


def generate(chance, symbol, depth):
    rules = GRAMMAR[symbol].split(";")
    choices = rules[:5] if depth <= 0 else rules[5:] if depth > 2 and rules[5:] else rules
    first, *rest = chance.choice(choices).split("$")
    return first + "".join(generate(chance, part[0], depth - 1) + part[1:] for part in rest)


@pytest.mark.parametrize(("symbol", "depth", "form"), [("A", 4, "{{ [%s] }}"), ("T", 4, "%s{{ a, b, n, ns.v }}")])
@pytest.mark.parametrize("count", [700, pytest.param(4000, marks=pytest.mark.slow)])
def test_generated_templates(burro, symbol, depth, form, count):
    chance = random.Random(count)
    templates = ["{% set ns = namespace(v=1) %}" + form % generate(chance, symbol, depth) for _ in range(count)]
    assert sum(agree(burro, template, a=2) for template in templates) > count / 3
