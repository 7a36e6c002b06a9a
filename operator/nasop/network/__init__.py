"""Layers as a graph with shapes, parameter counts and FLOPs."""

from nasop.network.build import build_graph, check_model, graph_for, network_for
from nasop.network.graph import INPUT, Graph, Node, ShapeError, smallest_batch
from nasop.network.kinds import ACTIVATIONS
from nasop.network.modules import ModuleInfo, ModuleSize

__all__ = [
    "ACTIVATIONS",
    "INPUT",
    "Graph",
    "ModuleInfo",
    "ModuleSize",
    "Node",
    "ShapeError",
    "build_graph",
    "check_model",
    "graph_for",
    "network_for",
    "smallest_batch",
]
