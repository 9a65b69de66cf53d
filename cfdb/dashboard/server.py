"""Serves the pages on the loopback interface, to whoever has the token."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from flask import Flask, Response, abort, render_template, request
from waitress import create_server
from werkzeug.exceptions import HTTPException

from cfdb.dashboard import formats
from cfdb.dashboard.database import Database
from cfdb.dashboard.pages import pages
from cfdb.errors import CfdbError, InvalidInput, NotPermitted, Unavailable

_HEADERS = {
    # No script runs, so a title could do no harm even if it were not escaped.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def create_app(database: Database, token: str) -> Flask:
    app = Flask(__name__)
    # Another site's name can be made to point at this machine.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], DATABASE=database)
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.globals["schema"] = database.schema
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.register_blueprint(pages)

    def is_token(given: str) -> bool:
        return secrets.compare_digest(given.encode(), token.encode())

    def cookie() -> str:
        return f"cfdb_{request.environ['SERVER_PORT']}"  # Browsers share cookies between ports.

    @app.before_request
    def require_token() -> None:
        given = request.args.get("token", ""), request.cookies.get(cookie(), "")
        if not any(map(is_token, given)):
            abort(403)

    @app.after_request
    def protect(response: Response) -> Response:
        if response.status_code == 200 and is_token(request.args.get("token", "")):
            response.set_cookie(cookie(), token, httponly=True, samesite="Strict")
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        reasons: dict[int | None, str] = {
            400: "Use 127.0.0.1 or localhost in the address.",
            403: "Open the address that `cfdb dashboard` printed, with its token.",
            404: "There is no such page.",
            405: "The dashboard only reads.",
        }
        return Response(reasons.get(error.code, error.name), error.code, mimetype="text/plain")

    @app.errorhandler(CfdbError)
    def explain(error: CfdbError) -> tuple[str, int]:
        status = {InvalidInput: 400, NotPermitted: 403}.get(type(error), 503)
        return render_template("error.html", error=error), status

    return app


@contextmanager
def listen(url: str, schema: str, port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """Gives the address, with a new token, and the function that serves until interrupted."""
    token = secrets.token_urlsafe(24)
    with closing(Database(url, schema)) as database:
        with database.reading() as reader:
            reader.rec.status()  # A missing schema or level is reported now, in the terminal.
        try:
            server = create_server(create_app(database, token), host="127.0.0.1", port=port)
        except OSError as error:
            raise Unavailable(f"Port {port}: {error.strerror}. Give another with --port.") from None
        with closing(server):
            yield f"http://127.0.0.1:{server.effective_port}/?token={token}", server.run
