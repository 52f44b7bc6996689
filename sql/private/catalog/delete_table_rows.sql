-- Trigger that deletes a table's rows in the tables that have no foreign key to it.
CREATE OR REPLACE FUNCTION delete_table_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM icepatrol_private.snapshots WHERE table_id = OLD.table_id;
    DELETE FROM icepatrol_private.partitions WHERE table_id = OLD.table_id;
    DELETE FROM icepatrol_private.manifest_summaries WHERE table_id = OLD.table_id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER delete_table_rows AFTER DELETE ON tables FOR EACH ROW EXECUTE FUNCTION delete_table_rows();
