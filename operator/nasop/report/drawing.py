"""A network laid out as boxes and arrows, from the top down."""

from dataclasses import dataclass

from nasop.engine.state import State, TrialState
from nasop.network import INPUT, Graph, graph_for
from nasop.network.graph import describe, in_blocks, label_of
from nasop.space.choices import is_module

WIDTH, HEIGHT = 250, 34  # of a box
_ACROSS, _DOWN = WIDTH + 24, HEIGHT + 14


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    label: str
    shape: str
    parameters: int


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[str]  # as SVG paths
    width: int
    height: int
    box: tuple[int, int] = WIDTH, HEIGHT


def network_of(state: State, trial: TrialState) -> Drawing | None:
    """Only built-in layers can be drawn."""
    model = trial.config.get("model") or {}
    if not (state.spec.model and state.data) or is_module(model):
        return None
    return draw(graph_for(model, state.data))


def draw(graph: Graph) -> Drawing:
    """A node goes below its inputs. An arrow that skips rows bows out to the left."""
    graph = in_blocks(graph)
    boxes = {INPUT: Box(_DOWN, 1, "input", describe(graph.input_shape), 0)}
    for node in graph.nodes:
        sources = [boxes[name] for name in node.inputs]
        x, y = min(box.x for box in sources), max(box.y for box in sources) + _DOWN
        while any((box.x, box.y) == (x, y) for box in boxes.values()):
            x += _ACROSS
        boxes[node.name] = Box(x, y, label_of(node), describe(node.shape), node.parameters)
    arrows = [_arrow(boxes[name], boxes[node.name]) for node in graph.nodes for name in node.inputs]
    width = max(box.x for box in boxes.values()) + WIDTH + 2
    return Drawing([*boxes.values()], arrows, width, max(b.y for b in boxes.values()) + HEIGHT + 2)


def _arrow(source: Box, target: Box) -> str:
    if target.y - source.y == _DOWN:
        middle = WIDTH // 2
        return f"M{source.x + middle} {source.y + HEIGHT}L{target.x + middle} {target.y}"
    start, end = source.y + HEIGHT // 2, target.y + HEIGHT // 2
    if source.x > target.x:
        return f"M{source.x + WIDTH // 2} {source.y + HEIGHT}V{end}H{target.x + WIDTH}"
    return (
        f"M{source.x} {start}C{source.x - _DOWN} {start} {source.x - _DOWN} {end} {target.x} {end}"
    )
