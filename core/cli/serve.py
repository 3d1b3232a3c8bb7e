"""The local stand-in for the Function app."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import click

from core.cli import collect_often, options
from core.cli.summary import summary
from core.runs.flows import flow_files
from core.runs.watcher import Watcher
from core.runs.wiring import open_pipeline
from core.web.server import http_server


@click.command()
@options.home
@click.option("--flow", "flow_name", metavar="PATH", help="Serve this flow too.")
@click.option("--port", type=click.IntRange(0, 65535), default=7071, show_default=True)
@options.as_json
def serve(home: Path, flow_name: str | None, port: int, as_json: bool) -> None:
    """Watch staging and serve the HTTP routes on loopback."""
    collect_often()
    pipeline = open_pipeline(home, {"DROPFLOW_URL": f"http://127.0.0.1:{port or 7071}", **os.environ})
    flows = {*flow_files(), *([pipeline.flows.choose(flow_name).name] if flow_name else [])}
    watcher = Watcher(pipeline, lambda run: click.echo(run.as_json() if as_json else summary(run) + "\n"))
    with http_server(pipeline, port, watcher.start) as server:
        watcher.create_containers()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        click.echo(f"Watching {pipeline.staging} for: {', '.join(sorted(flows))}", err=as_json)
        click.echo(
            f"Listening on http://127.0.0.1:{server.server_port}/api/monitor  (Ctrl+C stops)\n", err=as_json
        )
        with suppress(KeyboardInterrupt):
            watcher.watch(threading.Event())
        server.shutdown()
