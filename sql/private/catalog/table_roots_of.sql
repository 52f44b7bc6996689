-- The rows of table_roots for a table's description, in order.
CREATE OR REPLACE FUNCTION table_roots_of(description jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    -- Most tables have only their location.
    IF description -> 'roots' = jsonb_build_array(description -> 'location') THEN RETURN ARRAY[description ->> 'location' || '/']; END IF;
    RETURN ARRAY(
        SELECT DISTINCT r || '/' COLLATE "C" FROM jsonb_array_elements_text((description -> 'roots') || (description -> 'location')) r
        ORDER BY 1);
END $$;
