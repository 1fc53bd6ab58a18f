"""The pages of the reference, from the docstrings of the public names."""

import importlib
import inspect
import itertools
import re
import textwrap

from railgym import agents, arena, envs, training
from railgym.training import sb3


def _exported(package):
    return [f"{package.__name__}.{name}" for name in package.__all__]


# Each page's names. The classes that are not exported are those whose objects a public function returns.
PAGES = {
    "envs": [
        *sorted(_exported(envs), key=lambda name: name.endswith("Positions")),
        "railgym.envs.openspiel.spiel_state",
        "railgym.envs.core.positions.Outcomes",
        "railgym.envs.adapters.aec.RailEnv",
        "railgym.envs.adapters.batch.Batch",
        "railgym.envs.adapters.single_agent.SingleEnv",
        "railgym.envs.adapters.sb3_vec.RailVecEnv",
        "railgym.envs.adapters.aec.RailParallelEnv",
        "railgym.envs.wagon_dice.turn_env.DiceTurn",
    ],
    "agents": [
        *_exported(agents),
        "railgym.agents.policies.SymmetricPolicy",
        "railgym.agents.policies.MaskedDQNPolicy",
        "railgym.agents.responses.whole.TabularGame",
        "railgym.agents.base.ValueAgent",
        "railgym.agents.networks.TrainedAgent",
        "railgym.agents.planning.planner.PlanningAgent",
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
# Users get these from a function, so their constructors and their modules are not public.
RETURNED = "Outcomes RailEnv Batch SingleEnv RailVecEnv RailParallelEnv DiceTurn ValueAgent TrainedAgent "
RETURNED += "PlanningAgent Task Board Replay TabularGame"
# Users import these, but their constructors are private, or those of dataclasses or of SB3.
NO_CONSTRUCTOR = "Positions Settings SelfPlaySettings EncodedSettings SelfPlayPPO SelfPlayDQN"


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def methods(kind):
    if kind.__name__ in METHODS:
        return METHODS[kind.__name__].split()
    public = {name: part for name, part in vars(kind).items() if not name.startswith("_")}
    return [name for name, part in public.items() if isinstance(part, property) or inspect.isroutine(part)]


def has_constructor(kind):
    return kind.__name__ not in (RETURNED + " " + NO_CONSTRUCTOR).split()


def public_name(path):
    name = path.rpartition(".")[2]
    return name if name in RETURNED.split() else path


def arguments(part):
    if isinstance(part, property) or (inspect.isclass(part) and not has_constructor(part)):
        return []
    parameters = inspect.signature(part.__init__ if inspect.isclass(part) else part).parameters
    return [parameter for name, parameter in parameters.items() if name != "self"]


def undocumented():
    """The public names, methods and arguments that no docstring explains."""
    parts = {public_name(path): find(path) for paths in PAGES.values() for path in paths}
    for name, kind in list(parts.items()):
        if inspect.isclass(kind):
            parts |= {f"{name}.{method}": getattr(kind, method) for method in methods(kind)}
    for name, part in parts.items():
        if not part.__doc__:
            yield name
            continue
        for argument in arguments(part):
            listed = re.search(rf"^ +\**{argument.name}: \S", part.__doc__, re.MULTILINE)
            is_in_the_sentence = "\n" not in part.__doc__ and f"`{argument.name}`" in part.__doc__
            if not listed and not is_in_the_sentence:
                yield f"the argument {argument.name} of {name}"


def signature(part):
    """It has no types, but for a result that the reference describes."""
    if isinstance(part, property) or (inspect.isclass(part) and not has_constructor(part)):
        return ""
    text = str(inspect.Signature([argument.replace(annotation=argument.empty) for argument in arguments(part)]))
    result = getattr(part, "__annotations__", {}).get("return")
    for path in itertools.chain(*PAGES.values()):
        if path.endswith(f".{getattr(result, '__name__', result)}"):
            return f"{text} -> {public_name(path)}"
    return text


def markdown(part):
    """Its docstring, in which each section, such as "Args:", becomes a list."""

    def as_list(section):
        if section[1] == "Args" and not arguments(part):
            return ""
        items = re.sub(r"(?m)^(\**\w+): ", r"- `\1`: ", textwrap.dedent(section[2]))
        return f"```{{rubric}} {section[1].replace('Args', 'Arguments')}\n```\n{items}"

    return re.sub(r"(?m)^(Args|Attributes|Returns):\n((?: .*\n?)+)", as_list, inspect.getdoc(part))


def entry(kind, name, part, fence, members=()):
    return "\n\n".join([f"{fence}{{py:{kind}}} {name}{signature(part)}", markdown(part), *members, fence])


def page(name):
    imported, returned = [], []
    for path in PAGES[name]:
        thing, members = find(path), []
        for method in methods(thing) if inspect.isclass(thing) else []:
            part = getattr(thing, method)
            members.append(entry("property" if isinstance(part, property) else "method", method, part, "````"))
        text = entry("class" if inspect.isclass(thing) else "function", public_name(path), thing, "`````", members)
        (imported if public_name(path) == path else returned).append(text)
    if returned:
        returned.insert(0, "## Returned objects\n\nYou get these from the functions above, and do not import them.")
    return "\n\n".join([f"# railgym.{name}", *imported, *returned])
