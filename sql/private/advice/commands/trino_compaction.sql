-- The Trino command for compact_small_files, or NULL, and sentences for the rationale.
--
-- optimize takes every file that is under the threshold or has deletes, and by default fails past 100 partitions. Only
-- newer releases can raise that limit for a session, and only older ones can set the file size for it.
CREATE OR REPLACE FUNCTION trino_compaction(a assessments, OUT command text, OUT note text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    threshold numeric := ceil(a.target_file_bytes * 0.75);
    optimize text := format('optimize(file_size_threshold => ''%sB'')', threshold);
    covered_files numeric;
BEGIN
    note := old_spec_note('Trino', a.old_spec_small_files + a.old_spec_files_with_deletes);
    IF note IS NOT NULL THEN RETURN; END IF;

    IF a.partitions_with_deletes_or_small_files > 100 THEN
        -- Trino takes a predicate only if every spec in the table can enforce it.
        SELECT string_agg(trino_execute(a, optimize || ' WHERE ' || predicate), E'\n' ORDER BY predicate), sum(p.mergeable_files)
        INTO command, covered_files FROM findings f, trino_partition_filters(f) p
        WHERE f.table_id = a.table_id AND a.old_spec_data_files + a.old_spec_delete_files = 0;
        IF command IS NULL THEN
            note := format('No Trino command is given: it would write %s, Trino allows 100 in a statement by default, '
                'and no predicate selects fewer.', human_count(a.partitions_with_deletes_or_small_files, 'partition'));
            RETURN;
        ELSIF covered_files < a.mergeable_files THEN
            note := 'The Trino command takes the worst partitions, since Trino allows 100 in a statement by default: '
                'scan again for the next ones.';
        END IF;
    ELSE
        command := trino_execute(a, optimize);
    END IF;

    IF threshold > least(1 << 30, substring(a.properties ->> 'write.target-file-size-bytes' FROM '^[0-9]{1,18}$')::bigint) THEN
        note := concat_ws(' ', note, format('For Trino to write files of this size, first set the table property '
            'write.target-file-size-bytes to %s or, on a release that has it, the session property target_max_file_size.',
            a.target_file_bytes));
    END IF;
END $$;
