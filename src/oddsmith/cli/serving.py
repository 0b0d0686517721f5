"""`serve`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oddsmith.cli import common

if TYPE_CHECKING:
    from oddsmith.data.source import Reading


@common.reads_files
def serve(
    model_file: common.ModelFile,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs ODDSMITH_TOKEN.")
    ] = "127.0.0.1",
    history: common.HistoryLogs = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps events.  [default: MODEL.events.sqlite]")
    ] = None,
    rule: common.RuleText = None,
    wording: common.Wording = None,
    *,
    reading: "Reading",
) -> None:
    """Score records over HTTP."""
    from oddsmith.model.batches import read_history
    from oddsmith.serving.journal import usual_state
    from oddsmith.serving.listening import open_port, run
    from oddsmith.serving.service import Service

    token = os.environ.get("ODDSMITH_TOKEN") or None
    with open_port(host, port, token) as listener:
        model = common.opened(model_file, rule)
        past = read_history(model, history or [], reading)
        if state is None:
            state = usual_state(model_file, model.origin.fingerprint) if model.history else Path()
        run(Service(model, past, state, common.read_wording(wording)), listener, token, common.tell)
