-- Takes the files that a cleanup has deleted out of the classes.
DELETE FROM file_classes WHERE path IN (SELECT path FROM cleanup_files)
