-- Finds the reachable files that the listing lacks: they are lost, outside the location, or in it under another path.
INSERT INTO unlisted_files
SELECT session, path_hash, name_hash, manifest
FROM reachable_files ANTI JOIN listed_files USING (session, path_hash)
