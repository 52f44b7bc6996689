-- The $1 largest, each row also carrying the totals.
SELECT path, bytes, modified_us, count(*) OVER () AS all_files, sum(bytes) OVER () AS all_bytes
FROM unreferenced
ORDER BY bytes DESC, path
LIMIT $1
