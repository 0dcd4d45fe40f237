"""Records how transformers renders some chat templates, in chat_templates.json.

"$(scripts/python-env)" tests/data/answers/chat_templates.py
"""

from tiny_text import Case, write_cases
from transformers.utils.chat_template_utils import render_jinja_template

QUERY = 'messages | selectattr("role", "eq", "query") | map(attribute="content") | first'
SYSTEM = QUERY.replace("query", "system")

TEMPLATES = [
    f"a {{{{ {QUERY} }}}} b\n",
    "a\r\nb\rc\n\n",
    "{ a } {x}} %} {",
    "{{ messages[0].content }}|{{ messages[-1]['content'] }}|{{ messages[1] [ \"content\" ] }}",
    "{{ (messages|selectattr('role','equalto','document')|first).content }}",
    f"{{{{ {SYSTEM} }}}}|{{{{ {SYSTEM} | default('none') }}}}",
    f"{{{{ task | default(other | default({SYSTEM} | default('x', true), true), True) }}}}",
    "{{ '' | default('a') }}{{ '' | default('b', true) }}{{ '' | default('c', false) }}",
    r"""{{ "a\n\t\\\"}}" ~ 'é\'' + messages[-2].content }}""",
    "a \n\t{{- 'b' -}} \n\u00a0c {{+ 'd' }}\n e",
    "  {% set a = 'x' %}\n  {{ a }}\n  {% set a = 'y' %}  \n{{ a }} {% set b = a %}\n{{ b }}",
    "a\n  {%+ set a = 'x' +%}\nb\n  {%- set a = 'x' -%}\n c",
    "{% set a = 'x' %}\n  {% set b = 'y' %}  {% set c = 'z' %}.",
    "a\n  {# {{ no }} #}\nb {#- c -#} d {##}\ne",
    f"{{% set s = {SYSTEM} %}}{{% if s %}}[{{{{ s }}}}]{{% else %}}none{{% endif %}}.",
    "{% if add_generation_prompt %}\n{% set a = 'x' %}{% if true %}a{% endif %}\n"
    "{% endif %}{{ a }}",
    "{% if true %}{% if '' %}a{% else %}b{% endif %}{% set a = 'x' %}{% endif %}{{ a }}",
]


def main() -> None:
    cases: list[Case] = []
    for template in TEMPLATES:
        for prompt in ("", "<P>"):
            roles = {"system": prompt, "query": "<Q>", "document": "<D>"}
            messages = [{"role": role, "content": text} for role, text in roles.items() if text]
            rendered, _ = render_jinja_template(
                [messages], chat_template=template, add_generation_prompt=bool(prompt)
            )
            cases.append({"template": template, "prompt": prompt, "text": rendered[0]})
    write_cases("chat_templates.json", cases)


if __name__ == "__main__":
    main()
