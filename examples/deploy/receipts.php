<?php
// Receipts for a PHP 8 app behind the retrysafe gateway. Copy this file into your project.
// Wrap each request in one of the two functions. A handler answers as usual, with echo and header().

declare(strict_types=1);

namespace Retrysafe;

use LogicException;
use PDO;
use RuntimeException;
use Throwable;

/** Commits a receipt, then runs the handler. It suits any handler. */
function receiptOnArrival(PDO $db, callable $handler): void
{
    if (attemptId() !== null && $db->inTransaction()) {
        failWith(500);
        throw new LogicException('A receipt must commit before its handler starts, but a transaction is open.');
    }
    if (admit($db, applied: false)) {
        $handler();
    }
}

/**
 * Runs the handler in one transaction with its receipt. An exception, an exit, or a status from 400 up rolls both
 * back. Use it only where the handler's whole effect is its writes through $db, which it must not commit itself.
 */
function receiptInCommit(PDO $db, callable $handler): void
{
    // PHP sends the handler's status even after exit, flush() or a fatal error. That would claim a success
    // which was never committed, so headers that leave before the transaction ends say 500.
    $hasEnded = false;
    header_register_callback(function () use (&$hasEnded): void {
        if (!$hasEnded) {
            failWith(500);
        }
    });

    $db->beginTransaction() || throw new RuntimeException('The transaction did not begin.');
    $outerBuffers = ob_get_level();
    ob_start();
    try {
        if (admit($db, applied: true)) {
            $handler();
        }
        // Frameworks turn an exception into a response, so a handler that returns may still have failed.
        if (http_response_code() >= 400) {
            failWith(http_response_code());
            $db->rollBack();
        } else {
            // If the handler has closed our buffer, or left its own open, we cannot see the whole body.
            $body = ob_get_level() === $outerBuffers + 1 ? ob_get_contents() : null;
            // Either statement throws if the handler swallowed an error on Postgres, whose COMMIT would roll back in silence.
            attemptId() === null ? execute($db, 'SELECT 1', []) : keepResponse($db, $body);
            $db->commit() || throw new RuntimeException('The commit failed.');
        }
    } catch (Throwable $error) {
        while (ob_get_level() > $outerBuffers && ob_end_clean());
        if ($db->inTransaction()) {
            $db->rollBack();
        }
        throw $error;
    }
    $hasEnded = true;
    while (ob_get_level() > $outerBuffers && ob_end_flush());
}

/** Null for a request that the gateway does not protect. */
function attemptId(): ?string
{
    return ($_SERVER['HTTP_RETRYSAFE_ATTEMPT_ID'] ?? '') ?: null;
}

/** Inserts the receipt. If it is refused, as when the gateway has voided the attempt, answers 503 and returns false. */
function admit(PDO $db, bool $applied): bool
{
    if (attemptId() === null) {
        return true;
    }
    try {
        $flag = $applied ? 'true' : 'false';
        execute($db, "INSERT INTO retrysafe_receipts (attempt_id, applied) VALUES (?, $flag)", [attemptId()]);
        return true;
    } catch (RuntimeException $error) {
        error_log('The receipt was refused: ' . $error->getMessage());
        failWith(503);
        echo "The receipt was refused.\n";
        return false;
    }
}

/** Lets the gateway replay the response if it is lost. Without a stored one, retries get 410. */
function keepResponse(PDO $db, ?string $body): void
{
    $headers = [];
    foreach (headers_list() as $line) {
        [$name, $value] = explode(':', $line, 2);
        $name = strtolower($name);
        $headers[$name] = isset($headers[$name]) ? "$headers[$name], " . trim($value) : trim($value);
    }
    unset($headers['set-cookie']);
    // PHP adds its default type only as the headers leave.
    $headers['content-type'] ??= ini_get('default_mimetype') . '; charset=' . ini_get('default_charset');
    $json = json_encode($headers);

    $isText = $json !== false && $body !== null && preg_match('//u', $body) && !str_contains($body, "\0");
    $kept = $isText ? [http_response_code(), $json, $body] : [null, null, null];
    $sql = 'UPDATE retrysafe_receipts SET status = ?, headers = ?, body = ? WHERE attempt_id = ?';
    execute($db, $sql, [...$kept, attemptId()]);
}

/** Throws on failure, whatever the connection's error mode. */
function execute(PDO $db, string $sql, array $values): void
{
    $statement = $db->prepare($sql);
    if (!$statement || !$statement->execute($values)) {
        throw new RuntimeException((string) ($statement ?: $db)->errorInfo()[2]);
    }
}

/** http_response_code() would not replace a status line that the handler has set with header(). */
function failWith(int $status): void
{
    header("HTTP/1.1 $status Failed", true, $status);
}
