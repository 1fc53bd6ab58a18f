"""The pages of the reference, from the docstrings of the public names and from the commands' parsers."""

import html
import importlib
import inspect
import re
import textwrap

from railgym import agents, arena, envs, training
from railgym.training import sb3

COMMANDS = ("train", "evaluate", "play", "check", "course")


def _exported(package):
    return [f"{package.__name__}.{name}" for name in package.__all__]


# Each page's names. The classes that are not exported are those whose objects a public function returns.
PAGES = {
    "envs": [
        *sorted(_exported(envs), key=lambda name: name.endswith("Positions")),
        "railgym.envs.core.positions.Outcomes",
        "railgym.envs.adapters.aec.RailEnv",
        "railgym.envs.adapters.batch.Batch",
        "railgym.envs.adapters.single_agent.SingleEnv",
        "railgym.envs.adapters.sb3_vec.RailVecEnv",
        "railgym.envs.adapters.aec.RailParallelEnv",
        "railgym.envs.wagon_dice.turn_env.DiceTurn",
        "railgym.envs.openspiel.spiel_state",
    ],
    "agents": [
        *_exported(agents),
        "railgym.agents.responses.tabular.TabularGame",
        "railgym.agents.base.ValueAgent",
        "railgym.agents.networks.TrainedAgent",
        "railgym.agents.planning.planner.PlanningAgent",
        "railgym.agents.policies.SymmetricPolicy",
        "railgym.agents.policies.MaskedDQNPolicy",
        "railgym.agents.tasks.Task",
    ],
    "training": ["railgym.train.train", *_exported(training), *_exported(sb3)],
    "arena": sorted(_exported(arena), key=lambda name: name.split(".")[-1][0].isupper()),
    "play": ["railgym.play.play", "railgym.ui.notebook.Board", "railgym.arena.replay.record.Replay"],
}

# The public methods, where a class has others too. Those that a library's base class defines need no entry.
METHODS = {
    "Outcomes": "",
    "RailEnv": "reset step position scores legal_actions outcomes state tiles",
    "Batch": "observe step reset state scores position final_scores final_observations get_positions set_positions "
    "outcomes num_games tiles",
    "SingleEnv": "action_masks position scores seat opponents set_opponents tiles",
    "RailVecEnv": "action_masks tiles",
    "RailParallelEnv": "position scores tiles",
    "DiceTurn": "",
    "ValueAgent": "choose choice_probabilities action_values",
    "TrainedAgent": "action_probabilities state_values",
    "PlanningAgent": "seat_values",
    "SymmetricPolicy": "",
    "MaskedDQNPolicy": "predict",
    "Task": "",
    "Settings": "changed to_dict",
    "SB3Learner": "make_model make_encoded_model add_network seat_opponents make_env play_and_learn step "
    "step_with_retries minibatches learning_rate gradient_step seed_for check_memory check_rollout_fits save_agent "
    "tensor",
    "Reservoir": "",
    "SelfPlayCallback": "",
    "SelfPlayPPO": "",
    "SelfPlayDQN": "",
    "Board": "",
    "Replay": "positions scores frame save save_html save_gif",
}
# Users get these from a function, so their constructors are not public.
RETURNED = "Positions Outcomes RailEnv Batch SingleEnv RailVecEnv RailParallelEnv DiceTurn ValueAgent TrainedAgent "
RETURNED += "PlanningAgent Task Board Replay TabularGame"
# Their constructors are those of dataclasses or of SB3.
INHERITED = "Settings SelfPlaySettings EncodedSettings SelfPlayPPO SelfPlayDQN"


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def methods(kind):
    if kind.__name__ in METHODS:
        return METHODS[kind.__name__].split()
    own = {name: part for name, part in vars(kind).items() if not name.startswith("_")}
    return [name for name, part in own.items() if isinstance(part, property) or inspect.isroutine(part)]


def has_constructor(kind):
    return kind.__name__ not in (RETURNED + " " + INHERITED).split()


def undocumented(path):
    """The parts and the arguments of a public name that no docstring explains."""
    thing = find(path)
    parts = {path: thing}
    if inspect.isclass(thing):
        parts |= {f"{path}.{name}": getattr(thing, name) for name in methods(thing)}
    for name, part in parts.items():
        if not part.__doc__:
            yield name
        if isinstance(part, property) or (inspect.isclass(part) and not has_constructor(part)):
            continue
        for argument in inspect.signature(part.__init__ if inspect.isclass(part) else part).parameters:
            listed = re.search(rf"^ +\**{argument}: \S", part.__doc__ or "", re.MULTILINE)
            is_in_the_sentence = "\n" not in (part.__doc__ or "\n") and f"`{argument}`" in part.__doc__
            if argument != "self" and not listed and not is_in_the_sentence:
                yield f"the argument {argument} of {name}"


def page(name):
    lines = [f"# railgym.{name}"]
    for path in PAGES[name]:
        thing = find(path)
        lines += ["", f"::: {thing.__module__}.{thing.__name__}"]
        if inspect.isclass(thing):
            lines += ["    options:", f"      members: {methods(thing) or 'false'}"]
            if not has_constructor(thing):
                lines += ["      merge_init_into_class: false", "      docstring_options: {warn_unknown_params: false}"]
    return "\n".join(lines)


def parsers():
    for name in COMMANDS:
        module = importlib.import_module(f"railgym.{name}")
        makers = {"": module._parser}
        makers |= {flag: make_parser for flag, (make_parser, _) in getattr(module, "JOBS", {}).items()}
        for flag, make_parser in makers.items():
            parser = make_parser()
            parser.prog = f"railgym-{name} {flag}".strip()
            if name in ("train", "play"):
                parser.add_rule_flags()
            yield parser


def unexplained_flags():
    """A default alone explains nothing."""
    for parser in parsers():
        for action in parser._actions:
            if not action.help or action.help.startswith("(default"):
                yield f"{action.dest} of {parser.prog}"


def commands_page():
    lines = ["# Commands"]
    for parser in parsers():
        about, _, examples = parser.description.partition("examples:\n")
        lines += [f"## {parser.prog}", "", about, "```console", textwrap.dedent(examples) + "```"]
        for group in filter(lambda group: group._group_actions, parser._action_groups):
            lines += ["", f"| {group.title.capitalize()} | Meaning |", "|---|---|"]
            for action in group._group_actions:
                flag = parser._get_formatter()._format_action_invocation(action).replace("|", " | ")
                lines.append(f"| `{flag}` | {html.escape(action.help or '')} |")
        lines.append("")
    return "\n".join(lines)
