//! What a rewrite's plan stores besides its files.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::iceberg::entry::Entry;
use crate::maintain::OperationContext;
use crate::record::clustering::ClusterBy;
use crate::record::plan::{GroupFile, Proposal};

#[derive(Clone, Serialize, Deserialize)]
pub struct Details {
    pub engine: Engine,
    pub target_bytes: i64,
    /// A rewrite of deletes also has small files without any among its inputs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub merges_small_files: bool,
    /// The setting when the plan was made, with its columns' field ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_by: Option<ClusterBy>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub splits_large_files: bool,
    /// The spec that the files of any other are moved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_spec_id: Option<i32>,
    /// The numbers of the bins that become a second sorted run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub second_runs: BTreeSet<i64>,
}

impl Details {
    pub fn new(target_bytes: i64) -> Details {
        Details {
            engine: Engine::Icepatrol,
            target_bytes,
            merges_small_files: false,
            cluster_by: None,
            splits_large_files: false,
            new_spec_id: None,
            second_runs: BTreeSet::new(),
        }
    }

    pub fn moves(&self, file: &Entry) -> bool {
        self.new_spec_id.is_some_and(|id| id != file.partition.spec_id)
    }

    /// Whether a file is over 180% of the target size, from which Spark splits one too.
    pub fn is_large(&self, file: &Entry) -> bool {
        i128::from(file.file_bytes) * 5 > i128::from(self.target_bytes) * 9 && file.records > 1
    }

    pub fn moves_or_splits(&self, file: &Entry) -> bool {
        self.moves(file) || self.splits_large_files && self.is_large(file)
    }

    /// Stores a plan's input files, and returns its proposal without a summary.
    pub async fn store_plan(&self, op: &OperationContext<'_>, inputs: &[GroupFile]) -> Result<Proposal> {
        for page in inputs.chunks(5000) {
            op.store.add_inputs(page).await?;
        }
        Ok(Proposal {
            has_work: !inputs.is_empty(),
            files: inputs.len() as i64,
            bytes: inputs.iter().map(|file| file.bytes).fold(0, i64::saturating_add),
            groups: Some(inputs.last().map_or(1, |file| file.group_number)),
            on_trino: self.engine == Engine::Trino,
            details: serde_json::to_value(self)?,
            ..Proposal::default()
        })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Icepatrol,
    Trino,
}
