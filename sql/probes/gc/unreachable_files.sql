-- Finds the old or unrecognised files that the table's metadata does not reach.
INSERT INTO unreachable_files
SELECT session, path, name_hash, bytes, old_since_us, path_class
FROM listed_files ANTI JOIN reachable_files USING (session, path_hash)
WHERE old_since_us IS NOT NULL
