-- Whether a worker may claim a job that is due. The arguments are those of claim_jobs.
CREATE OR REPLACE FUNCTION may_claim(
    job jobs, by_worker text, kinds text[], of_request bigint, takes_groups boolean, any_pause boolean
) RETURNS boolean LANGUAGE sql STABLE RETURN CASE
    WHEN (job).kind <> ALL (kinds) OR (job).group_number IS NOT NULL AND NOT takes_groups THEN false
    WHEN of_request IS NOT NULL AND (job).request_id IS DISTINCT FROM of_request THEN false
    WHEN any_pause AND is_job_paused((job).job_id) THEN false
    ELSE NOT is_blocked(job, by_worker) END;
