"""How the parser reads a script once a callback has announced itself."""

from nasop.engine.runtime import OutputParser
from nasop_sdk._training import ANNOUNCEMENT


def test_what_the_library_prints_of_the_objective_is_no_step():
    lines = [
        ANNOUNCEMENT,
        "{'eval_loss': '0.9', 'epoch': 0}",
        "{'eval_loss': '0.5123', 'epoch': 1}",
        '{"step": 1, "eval_loss": 0.512345}',
        "Epoch 1: 25%| eval_loss=0.512",
        "latency=3",
    ]
    parser = OutputParser("eval_loss", "step")
    updates = filter(None, (parser.parse(n, line.encode()) for n, line in enumerate(lines, 1)))
    metrics = [update.metrics for update in updates]
    assert metrics == [{"step": 1, "eval_loss": 0.512345}, {"latency": 3}]
