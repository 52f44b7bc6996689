-- Classifies each unreachable file. Every class but 'orphan' is a reason to keep the file.
INSERT INTO file_classes
SELECT
    unreachable.session,
    unreachable.path,
    bytes,
    modified_us,
    CASE
        WHEN folder.reason IS NOT NULL THEN folder.reason
        WHEN regexp_matches(unreachable.path, '(^|/)\.[^/]*\.crc$') THEN 'checksum'
        -- A file, or a folder that is not key=value, whose name starts with a dot or an underscore.
        WHEN regexp_matches(unreachable.path, '(^|/)[._]([^/=]*/|[^/]*$)') THEN 'hidden'
        -- The table may record this file under a path that could not be matched, as through a mount or an alias.
        WHEN (unreachable.session, name_hash) IN (SELECT (session, name_hash) FROM unlisted_files) THEN 'same_name'
        ELSE coalesce(path_class, 'orphan')
    END
FROM unreachable_files AS unreachable
-- '0' is the character after '/', so this range is exactly the folder's contents. The session is part of the range,
-- since an equality would make DuckDB compare each of a table's files with each of its folders.
LEFT JOIN excluded_folders AS folder
    ON unreachable.session || '/' || unreachable.path > folder.session || '/' || folder.path || '/'
    AND unreachable.session || '/' || unreachable.path < folder.session || '/' || folder.path || '0'
