"""The records under the server with which TensorBoard reads a folder."""

import subprocess

import grpc
import tensorboard_data_server
from tensorboard.context import RequestContext
from tensorboard.data.grpc_provider import GrpcDataProvider, make_stub

from nasop.records import Row
from nasop.records.files import write_rows
from nasop.store import open_store
from tests.testbed.processes import free_port, until


def test_a_tensorboard_that_is_open_sees_later_steps(tmp_path):
    port, trial = free_port(), open_store(tmp_path / "0_x=1")
    where = f"--logdir={tmp_path}", "--host=127.0.0.1", f"--port={port}"
    command = [tensorboard_data_server.server_binary(), *where, "--reload=1", "--die-after-stdin"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE),
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        grpc.channel_ready_future(channel).result(60)
        provider = GrpcDataProvider("", make_stub(channel))

        def steps():
            asked = {"experiment_id": "", "plugin_name": "scalars", "downsample": 100}
            runs = provider.read_scalars(RequestContext(), **asked)
            return [point.step for run in runs.values() for point in run["loss"]]

        for step in 1, 2:
            write_rows(trial, [Row(step, step, 1, step, {"loss": 1 / step})])
            until(lambda step=step: steps() == [*range(1, step + 1)], f"step {step}")
    assert len(list(tmp_path.glob("*/events.*"))) == 1
