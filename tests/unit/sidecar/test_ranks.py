"""The commands of one pod of a data-parallel trial."""

from nasop.sidecar.worker.processes import Command
from nasop.sidecar.worker.ranks import Group, commands_of


def second_pod(*words, ranks=4, has_gpus=True):
    group = Group(ranks=ranks, pods=2, pod=1, has_gpus=has_gpus, host="10.0.0.1", port=7)
    return commands_of(Command(list(words), {}), group)


def test_a_plain_script_is_started_once_for_each_rank():
    names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR"
    seen = [[each.env[name] for name in names] for each in second_pod("python", "a.py")]
    assert seen == [["2", "0", "4", "10.0.0.1"], ["3", "1", "4", "10.0.0.1"]]


def test_torchrun_is_told_its_place_and_the_scripts_own_options_stay():
    [only] = second_pod("torchrun", "--standalone", "--nnodes", "1", "a.py", "--nnodes", "9")
    assert only.words == ["torchrun", "a.py", "--nnodes", "9"]
    place = [only.env[f"PET_{name}"] for name in ("NNODES", "NODE_RANK", "NPROC_PER_NODE")]
    assert place == ["2", "1", "2"]


def test_accelerate_is_told_its_place_and_of_a_lack_of_gpus():
    [only] = second_pod("accelerate", "launch", "--num_processes=8", "a.py")
    assert {"--num_processes=4", "--machine_rank=1"} < set(only.words)
    assert not {"--num_processes=8", "--cpu"} & set(only.words)
    [only] = second_pod("accelerate", "launch", "a.py", ranks=2, has_gpus=False)
    assert only.words[-2:] == ["--cpu", "a.py"]
