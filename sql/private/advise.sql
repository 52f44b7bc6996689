-- Every kind of advice for one table. `fires` is NULL where the evidence is missing, which neither opens nor resolves.
CREATE OR REPLACE FUNCTION advise(a assessments) RETURNS advice[] LANGUAGE sql STABLE
RETURN ARRAY[advise_compaction(a), advise_expiry(a), advise_manifests(a), advise_orphans(a), advise_deletes(a), advise_growth(a)];
