//! The operations on Iceberg tables. Metadata changes only through `commit`, and files are deleted only through
//! `delete`, but for the trash, and the old metadata files that a commit deletes at the table's own request.

mod commit;
mod delete;
mod expiry;
mod load;
mod orphans;
mod remove_location;
mod repair;
mod retention;
mod rewrite;
mod staged;
mod undo;

use anyhow::Result;

use self::rewrite::Rewrite;
use super::Operation;
use crate::fault::Refused;
use crate::record::PlanKind;

pub fn operation(kind: PlanKind) -> Result<&'static dyn Operation> {
    match kind {
        PlanKind::CleanupOrphans => Ok(&orphans::CleanupOrphans),
        PlanKind::ExpireSnapshots => Ok(&expiry::ExpireSnapshots),
        PlanKind::CompactSmallFiles => Ok(&Rewrite::SmallFiles),
        PlanKind::ClusterData => Ok(&Rewrite::Cluster),
        PlanKind::RewriteDeletes => Ok(&Rewrite::Deletes),
        PlanKind::ConvertEqualityDeletes => Ok(&Rewrite::Conversion),
        PlanKind::RewriteManifests => Ok(&Rewrite::Manifests),
        PlanKind::RepairTable => Ok(&repair::RepairTable),
        PlanKind::RestoreFiles => Ok(&undo::RestoreFiles),
        PlanKind::PurgeTrash => Ok(&undo::PurgeTrash),
        PlanKind::RollbackRewrite => Ok(&undo::RollbackRewrite),
        PlanKind::RemoveLocation => Ok(&remove_location::RemoveLocation),
        PlanKind::FoldIndexes => Err(Refused(format!("{kind} does not apply to an Iceberg table")).into()),
    }
}
