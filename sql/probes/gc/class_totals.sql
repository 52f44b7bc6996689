-- Totals each class of unreachable file, with one example.
SELECT session, file_class, count(*) AS files, sum(bytes) AS bytes, min(path) AS example
FROM file_classes
GROUP BY session, file_class
