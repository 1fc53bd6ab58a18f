"""The course platforms, one file each. What they have in common is in `base.py`."""

from railgym.arena.classroom.platforms.base import Platform
from railgym.arena.classroom.platforms.blackboard import Blackboard
from railgym.arena.classroom.platforms.canvas import Canvas
from railgym.arena.classroom.platforms.gradescope import Gradescope
from railgym.arena.classroom.platforms.moodle import Moodle

# Canvas comes last, since its names are the least telling.
PLATFORMS: dict[str, Platform] = {own.name: own for own in (Gradescope(), Moodle(), Blackboard(), Canvas())}
