CREATE OR REPLACE FUNCTION judge_scope(s scope) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT tables_in(s));
BEGIN
    CALL judge(ids);
END $$;
