"""A whole Django project in one file. A request's `then` says what its view does after it has written the order."""

import os
import zlib
from urllib.parse import urlparse

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import DatabaseError, connection, transaction
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.template import engines
from django.template.response import SimpleTemplateResponse
from django.urls import path
from django.utils.decorators import method_decorator
from django.views import View

from receipts import receipt_in_commit

url = urlparse(os.environ["DATABASE_URL"])
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.path}
if url.scheme == "postgres":
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": url.path[1:],
        "USER": url.username,
        "HOST": url.hostname,
        "PORT": url.port,
    }
settings.configure(
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["receipts.ReceiptMiddleware", "shop.Mishaps"],
    DATABASES={"default": {**database, "CONN_MAX_AGE": None, "ATOMIC_REQUESTS": "ATOMIC_REQUESTS" in os.environ}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)


class HandledError(Exception):
    pass


def ending_of(request):
    then = request.GET.get("then")
    if then != "any":
        return then
    # By attempt, so that an order's retry can fare better.
    lot = zlib.crc32(request.headers["Retrysafe-Attempt-Id"].encode()) % 10
    return {0: "throw", 1: "fail-after-commit"}.get(lot)


class Mishaps:
    """An app's own middleware, with a generous error handler."""

    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        response = self.get_response(request)
        if ending_of(request) == "fail-after-commit":
            raise RuntimeError("after the commit")
        return response

    def process_exception(self, request, error):
        if isinstance(error, HandledError):
            return HttpResponse(status=302, headers={"Location": "/sorry"})
        if "retrysafe_receipts" in str(error):
            return HttpResponse(status=409)
        return None


def place_order(request):
    reference, then = request.body.decode(), ending_of(request)
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO orders (reference) VALUES (%s)", [reference])
        if then == "swallow":
            try:
                cursor.execute("SELECT 1 / 0")
            except DatabaseError:
                pass
    if then == "throw":
        raise RuntimeError("before the commit")
    if then == "handled":
        raise HandledError()
    if then == "give-up":
        transaction.set_rollback(True)
    if then in ("422", "500"):
        return HttpResponse(status=int(then))
    if then == "binary":
        return HttpResponse(b"\xff\x00", status=201)
    if then == "stream":
        return StreamingHttpResponse([b"placed", b" and more"], status=201)
    if then == "template":
        return SimpleTemplateResponse(engines["django"].from_string("{{ n }} placed"), {"n": 1}, status=201)
    response = JsonResponse({"order": reference}, status=201, json_dumps_params={"ensure_ascii": False})
    response["Location"] = "/orders/1"
    response.set_cookie("session", "secret")
    return response


class HalfDecorated(View):
    @method_decorator(receipt_in_commit)
    def post(self, request):
        return place_order(request)


urlpatterns = [
    path("in-commit", receipt_in_commit(place_order)),
    path("on-arrival", place_order),
    path("half-decorated", HalfDecorated.as_view()),
    path("health", lambda request: HttpResponse("ok")),
]
application = get_wsgi_application()
