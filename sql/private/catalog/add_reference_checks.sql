-- Trigger that gives each new Iceberg table its row in reference_checks, by which a deleting plan finds that it is unread.
CREATE OR REPLACE FUNCTION add_reference_checks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO icepatrol_private.reference_checks (table_id) SELECT table_id FROM added WHERE format = 'iceberg';
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER add_reference_checks AFTER INSERT ON tables REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION add_reference_checks();
