SELECT index_number, sum(physical_rows - deleted_rows) AS unindexed_rows, count(*) AS unindexed_fragments
FROM index_tails
JOIN fragments USING (id)
GROUP BY index_number
