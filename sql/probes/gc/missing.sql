-- Counts each table's live files that should be in its location and are not, and returns one of them.
SELECT session, count(*) AS files, unnest(min(struct_pack(manifest, path_hash)))
FROM unlisted_files
WHERE manifest IS NOT NULL
GROUP BY session
