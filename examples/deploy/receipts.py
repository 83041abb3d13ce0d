"""Receipts for a Django app behind the retrysafe gateway. Copy this file into your project."""

import json
import logging
from functools import wraps

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection, transaction
from django.http import HttpResponse

ATTEMPT_HEADER = "Retrysafe-Attempt-Id"


class ReceiptMiddleware:
    """Commits a receipt before each view starts. It suits any view. List it first in MIDDLEWARE."""

    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        return self.get_response(request)

    def process_view(self, request, view, args, kwargs):
        attempt_id = request.headers.get(ATTEMPT_HEADER)
        if not attempt_id or getattr(view, "writes_own_receipt", False):
            return None
        if not connection.get_autocommit():
            raise ImproperlyConfigured("A receipt must commit before its view starts, but a transaction is open.")
        request.has_arrival_receipt = True
        return None if _insert_receipt(attempt_id, applied=False) else _refusal()


def receipt_in_commit(view):
    """Runs a view in one transaction with its receipt. An exception, or a status from 400 up, rolls both back.

    Use it only where the view's whole effect is its writes to the default database.

    This is a decorator because Django turns a view's exception into a response before any middleware sees it.
    A middleware's atomic() would end normally, and commit a receipt for work that failed.
    """

    @wraps(view)
    def view_with_receipt(request, *args, **kwargs):
        if getattr(request, "has_arrival_receipt", False):
            raise ImproperlyConfigured("Decorate the whole view, as in receipt_in_commit(OrderView.as_view()).")
        attempt_id = request.headers.get(ATTEMPT_HEADER)
        with transaction.atomic():
            if attempt_id and not _insert_receipt(attempt_id, applied=True):
                response = _refusal()
            else:
                response = view(request, *args, **kwargs)
            # Views, and Django REST framework, also report failure by returning it.
            if response.status_code >= 400:
                transaction.set_rollback(True)
            # Either statement raises if the view swallowed an error on Postgres, whose COMMIT would roll back in silence.
            elif attempt_id:
                _keep_response(attempt_id, response)
            else:
                _execute("SELECT 1")
        return response

    view_with_receipt.writes_own_receipt = True
    return view_with_receipt


def _insert_receipt(attempt_id, applied):
    """False if it is refused, as when the gateway has voided the attempt. The view must not run then."""
    try:
        _execute("INSERT INTO retrysafe_receipts (attempt_id, applied) VALUES (%s, %s)", attempt_id, applied)
    except DatabaseError:
        # Raising would let an error handler answer 4xx, which the gateway would record as the result.
        logging.getLogger(__name__).exception("The receipt of attempt %s was refused.", attempt_id)
        return False
    return True


def _refusal():
    return HttpResponse("The receipt was refused.\n", status=503, content_type="text/plain")


def _keep_response(attempt_id, response):
    """Lets the gateway replay the response if it is lost. Without a stored one, retries get 410."""
    body = _text_of(response)
    kept = [None, None, None] if body is None else [response.status_code, json.dumps(dict(response.items())), body]
    _execute("UPDATE retrysafe_receipts SET status = %s, headers = %s, body = %s WHERE attempt_id = %s", *kept, attempt_id)


def _text_of(response):
    """None for a body that a text column cannot hold."""
    if response.streaming:
        return None
    if hasattr(response, "render"):
        response.render()
    try:
        return None if b"\0" in response.content else response.content.decode()
    except UnicodeDecodeError:
        return None


def _execute(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
