-- Returns each table's $1 largest orphans, in order.
SELECT session, unnest(min_by(struct_pack(path, bytes, modified_us), (-bytes, path), $1), recursive := true)
FROM file_classes
WHERE file_class = 'orphan'
GROUP BY session
