-- Runs every advice rule on one table. A result's `fires` is NULL where the evidence is missing, which neither opens a
-- recommendation nor resolves one.
CREATE OR REPLACE FUNCTION advise(a assessments) RETURNS advice[] LANGUAGE sql STABLE
RETURN CASE (a).format WHEN 'lance' THEN ARRAY[
    advise_lance_compaction(a, advise_compaction(a)), advise_lance_cleanup(a, advise_expiry(a)), advise_index_fold(a),
    advise_lance_cleanup(a, advise_orphans(a)), advise_lance_compaction(a, advise_deletes(a)), advise_growth(a)]
ELSE withhold_mirror_commands((a).mirror_of, ARRAY[
    advise_compaction(a), advise_expiry(a), advise_manifests(a), advise_orphans(a), advise_deletes(a), advise_conversion(a),
    advise_clustering(a), advise_growth(a)]) END;
