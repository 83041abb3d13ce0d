<?php
// The same shop as shop.py. A request's `then` says what its handler does after it has written the order.

require __DIR__ . '/../../examples/deploy/receipts.php';

$url = parse_url(getenv('DATABASE_URL'));
$db = isset($url['scheme'])
    ? new PDO("pgsql:host=$url[host];port=$url[port];dbname=" . substr($url['path'], 1), $url['user'])
    : new PDO("sqlite:$url[path]");
$then = $_GET['then'] ?? '';
if ($then === 'silent') {
    $db->setAttribute(PDO::ATTR_ERRMODE, PDO::ERRMODE_SILENT);
}

$placeOrder = function () use ($db, $then): void {
    $reference = file_get_contents('php://input');
    $db->prepare('INSERT INTO orders (reference) VALUES (?)')->execute([$reference]);
    header('HTTP/1.1 201 Created');
    header('Content-Type: application/json');
    header('Location: /orders/1');
    setcookie('session', 'secret');
    if ($then === 'binary') {
        echo "\xff\x00";
        return;
    }
    echo json_encode(['order' => $reference], JSON_UNESCAPED_UNICODE);
    switch ($then) {
        case 'flush':
            flush();
            // Goes on to throw.
        case 'throw':
            header('HTTP/1.1 500 Failed');
            throw new RuntimeException('before the commit');
        case 'fatal':
            trigger_error('before the commit', E_USER_ERROR);
        case 'exit':
            exit;
        case 'give-up':
            $db->rollBack();
            break;
        case '422':
        case '500':
            // On PHP 8.2 this leaves the status line above in place.
            http_response_code((int) $then);
            break;
        case 'stream':
            ob_start();
            echo ' and more';
            break;
        case 'swallow':
            try {
                $db->query('SELECT 1 / 0');
            } catch (PDOException) {
            }
    }
};

// As an app's own outer layer might, this holds the response and can still fail.
ob_start();
match (parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH)) {
    '/in-commit' => Retrysafe\receiptInCommit($db, $placeOrder),
    '/on-arrival' => Retrysafe\receiptOnArrival($db, $placeOrder),
    default => print 'ok',
};
if ($then === 'fail-after-commit') {
    ob_end_clean();
    header('HTTP/1.1 500 Failed');
}
