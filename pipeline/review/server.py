"""The addresses of the review page, and the server that answers them."""

import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipeline.review.guard import guarded
from pipeline.review.output import output_file
from pipeline.stages.opening import open_project


def serve(settings_file: Path, listener: socket.socket) -> None:
    workspace = open_project(settings_file).workspace

    def output(request: Request) -> Response:
        return output_file(workspace, request.path_params["name"])

    app = guarded(Starlette(routes=[Route("/output/{name:path}", output)]))
    config = uvicorn.Config(app, lifespan="off", ws="none", log_level="warning")
    uvicorn.Server(config).run([listener])
