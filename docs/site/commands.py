"""A page for each command and each of its jobs, from their parsers."""

import html
import importlib
import textwrap


def parsers():
    """Each with the name of its page."""
    for name in ("train", "evaluate", "play", "check", "course"):
        module = importlib.import_module(f"railgym.{name}")
        makers = {"": module._parser}
        makers |= {flag: make_parser for flag, (make_parser, _) in getattr(module, "JOBS", {}).items()}
        for flag, make_parser in makers.items():
            parser = make_parser()
            parser.prog = f"railgym-{name} {flag}".strip()
            if name in ("train", "play"):
                parser.add_rule_flags()
            yield name + flag.removeprefix("-"), parser


PARSERS = dict(parsers())


def unexplained_flags():
    """A default alone explains nothing."""
    for parser in PARSERS.values():
        for action in parser._actions:
            if not action.help or action.help.startswith("(default"):
                yield f"{'/'.join(action.option_strings) or action.dest} of {parser.prog}"


def page(name, parser):
    about, _, examples = parser.description.partition("examples:\n")
    parts = [f"# {parser.prog}", about]
    if examples:
        parts.append(f"```text\n{textwrap.dedent(examples)}```")
    for group in filter(lambda group: group._group_actions, parser._action_groups):
        parts.append(f"## {group.title.capitalize()}")
        for action in group._group_actions:
            for flag in action.option_strings:  # the search puts a main entry of the index, marked by "!", first
                parts.append(f"```{{index}} ! {flag}\n:name: {name}{flag}\n```")
            usage = parser._get_formatter()._format_action_invocation(action)
            parts.append(f"`{usage}`\n: {html.escape(action.help)}")
    return "\n\n".join(parts)
