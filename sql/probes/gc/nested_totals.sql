-- Totals the listed files that belong to tables nested in each table's location. file_classes.sql explains the join.
SELECT listed.session, count(*) AS files, sum(bytes) AS bytes
FROM listed_files AS listed
JOIN excluded_folders AS folder
    ON listed.session || '/' || listed.path > folder.session || '/' || folder.path || '/'
    AND listed.session || '/' || listed.path < folder.session || '/' || folder.path || '0'
WHERE reason = 'nested'
GROUP BY listed.session
