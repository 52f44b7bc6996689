-- Those of a request's rewrite options that a kind of plan takes. Where advice is followed, only compaction splits and moves
-- files, so that no two plans list the same ones.
CREATE OR REPLACE FUNCTION rewrite_options_for(of_kind text, options jsonb, follows_advice boolean) RETURNS jsonb
LANGUAGE sql IMMUTABLE RETURN CASE
    WHEN of_kind = 'compact_small_files' OR of_kind IN ('cluster_data', 'rewrite_deletes') AND NOT follows_advice THEN options
    WHEN of_kind IN ('cluster_data', 'rewrite_deletes', 'convert_equality_deletes') THEN options - '{split_large_files,move_old_specs}'::text[]
    ELSE '{}' END;
