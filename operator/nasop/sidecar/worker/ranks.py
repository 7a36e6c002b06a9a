"""The commands of a trial that is trained data-parallel, with the variables that torchrun sets."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from nasop.sidecar.worker.processes import Command

_TORCHRUN = re.compile(r"(?<![\w.-])(torchrun|torch\.distributed\.(run|launch))(?![\w.-])")
_ACCELERATE = "accelerate", "accelerate.commands.accelerate_cli"
_ACCELERATE_LAUNCH = "accelerate-launch", "accelerate.commands.launch"
_DEVICE_OPTIONS = {"--cpu", "--multi_gpu", "--tpu", "--use_deepspeed", "--use_fsdp"}  # exclusive
# The launchers' options that say where the ranks are. `trial.workers` settles that.
_PLACING = re.compile(
    r"--(standalone|nnodes|nproc.per.node|node.rank|master.(addr|port)|rdzv.\w+"
    r"|num.(processes|machines)|machine.rank|main.process.(ip|port))(=.*)?"
)


@dataclass(frozen=True, kw_only=True)
class Group:
    """All of a trial's ranks, as one of its pods sees them."""

    ranks: int
    pods: int
    pod: int
    has_gpus: bool
    host: str  # of the first rank
    port: int

    @property
    def local_ranks(self) -> int:
        return self.ranks // self.pods


def commands_of(program: Command, group: Group) -> list[Command]:
    """One for each of this pod's ranks, or a single launcher that starts them."""
    # Unless it is told of the CPU, each rank of an Accelerate script would train on its own.
    device = {} if group.has_gpus else {"ACCELERATE_USE_CPU": "true"}
    words, common = program.words, device | program.env | _master_address(group)
    accelerate = _end_of_accelerate(words)
    torchrun = next((i + 1 for i, word in enumerate(words) if _TORCHRUN.search(word)), None)
    if start := accelerate or torchrun:
        words = words[:start] + _without_placing(words[start:])

    def on_node(node: int, nodes: int, env: dict[str, str]) -> Command:
        place = {"NNODES": nodes, "NODE_RANK": node, "NPROC_PER_NODE": group.ranks // nodes}
        env = common | env | {f"PET_{name}": str(value) for name, value in place.items()}
        if not accelerate:
            return Command(words, env)
        options = [
            *(f"--num_processes={group.ranks}", f"--num_machines={nodes}"),
            *(f"--machine_rank={node}", f"--main_process_ip={group.host}"),
            f"--main_process_port={group.port}",
            *([] if group.has_gpus or _DEVICE_OPTIONS.intersection(words) else ["--cpu"]),
        ]
        return Command([*words[:accelerate], *options, *words[accelerate:]], env)

    # Without GPUs, `accelerate launch` starts one process, whatever it is told.
    if (group.has_gpus and group.local_ranks > 1) if accelerate else torchrun:
        return [on_node(group.pod, group.pods, {})]
    # To a torchrun that is hidden in a script, each rank is a node.
    ranks = range(group.pod * group.local_ranks, (group.pod + 1) * group.local_ranks)
    return [on_node(rank, group.ranks, _identity(rank, group)) for rank in ranks]


def _master_address(group: Group) -> dict[str, str]:
    address = {"MASTER_ADDR": group.host, "MASTER_PORT": str(group.port)}
    return address | {f"PET_{name}": value for name, value in address.items()}


def _identity(rank: int, group: Group) -> dict[str, str]:
    numbers = {
        **dict.fromkeys(["RANK", "ROLE_RANK"], rank),
        **dict.fromkeys(["WORLD_SIZE", "ROLE_WORLD_SIZE"], group.ranks),
        **dict.fromkeys(["GROUP_RANK", "NODE_RANK"], group.pod),
        "GROUP_WORLD_SIZE": group.pods,
        "LOCAL_RANK": rank % group.local_ranks,
        "LOCAL_WORLD_SIZE": group.local_ranks,
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
    }
    # Lightning goes by this one, and would otherwise start further ranks itself.
    return {name: str(n) for name, n in numbers.items()} | {"TORCHELASTIC_RUN_ID": "none"}


def _end_of_accelerate(words: list[str]) -> int | None:
    for index, name in enumerate(PurePath(word).name for word in words):
        if name in _ACCELERATE_LAUNCH:
            return index + 1
        if name in _ACCELERATE and words[index + 1 : index + 2] == ["launch"]:
            return index + 2
    return None


def _without_placing(arguments: list[str]) -> list[str]:
    """Less the launcher's options that place ranks. The script's arguments are all kept."""
    kept, rest = [], iter(arguments)
    for word in rest:
        if not _PLACING.fullmatch(word):
            kept.append(word)
        elif "=" not in word and word != "--standalone":
            next(rest, None)
        if word.endswith(".py"):
            break
    return [*kept, *rest]
