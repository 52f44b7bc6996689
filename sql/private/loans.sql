-- The folders in which a table uses files that are not its own, as after add_files. Whoever owns one may delete nothing.
CREATE OR REPLACE VIEW loans AS
SELECT b.table_id AS borrower, b.folder, 'another table uses files under its location, in ' || b.folder AS reason
FROM borrowed_folders b JOIN tables t USING (table_id)
WHERE t.dropped_at IS NULL;
