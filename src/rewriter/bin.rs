//! The files that are rewritten together, with the deletes that apply to them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ::iceberg::spec::PrimitiveLiteral;
use anyhow::{Context, Result, ensure};

use crate::iceberg::cluster_key::ClusterKey;
use crate::iceberg::entry::{Entry, EntryId};
use crate::iceberg::layout::{Layout, Spec};

/// Data files of one partition.
#[derive(Clone)]
pub struct Bin {
    pub inputs: Vec<Input>,
    /// The equality deletes that may match a row in any of them.
    pub equality: Vec<Arc<Entry>>,
    /// The sequence number of the snapshot that was read. The outputs carry it, so that later deletes apply to them.
    pub sequence: i64,
    pub target_bytes: i64,
    pub arrangement: Arrangement,
}

/// How a bin's rows are ordered and divided between its outputs.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub key: Option<Arc<ClusterKey>>,
    /// The spec that the outputs have, if it is not that of the inputs.
    pub new_spec: Option<Arc<Spec>>,
    /// The outputs get equal shares of the rows, even if that leaves them well under the target size.
    pub has_even_files: bool,
    /// The outputs will overlap a larger sorted run.
    pub is_second_run: bool,
}

/// The share of the target size that the files of a second run aim for. A lookup reads one of them besides one of the main
/// run, so they are as small as they can be without counting as small files.
const SECOND_RUN_FILE: f64 = 0.8;
/// The share that they are never planned to exceed, so that the two together stay under twice the target size.
const LARGEST_SECOND_RUN_FILE: f64 = 0.9;

/// Returns how many files so many bytes are written to.
pub fn output_files(bytes: usize, target_bytes: usize, is_second_run: bool) -> usize {
    let full_files = bytes as f64 / target_bytes as f64;
    let files = match is_second_run {
        true => (full_files / SECOND_RUN_FILE).floor().max((full_files / LARGEST_SECOND_RUN_FILE).ceil()) as usize,
        false => bytes.div_ceil(target_bytes),
    };
    files.max(1)
}

impl Arrangement {
    pub fn is_sorted(&self) -> bool {
        self.key.is_some() || self.new_spec.is_some()
    }
}

#[derive(Clone)]
pub struct Input {
    pub file: Arc<Entry>,
    /// The position delete files that apply, or the one deletion vector.
    pub positions: Vec<Arc<Entry>>,
}

impl Bin {
    /// Returns the values of the identity partitions, by their source fields.
    pub(super) fn partition_values(&self, layout: &Layout) -> Result<HashMap<i32, Option<PrimitiveLiteral>>> {
        let partition = &self.inputs.first().context("there is nothing to rewrite")?.file.partition;
        ensure!(self.inputs.iter().all(|it| it.file.partition == *partition), "its inputs are of several partitions");
        let spec = layout.spec(partition.spec_id)?;
        let constant = |(id, position)| Ok((id, partition.value(&spec, position)?.map(|it| it.literal().clone())));
        spec.identities().into_iter().map(constant).collect()
    }
}

impl Input {
    pub fn position_ids(&self) -> BTreeSet<EntryId> {
        self.positions.iter().map(|delete| delete.id()).collect()
    }

    /// Whether one of its position delete files may name other data files too.
    pub fn shares_deletes(&self) -> bool {
        self.positions.iter().any(|delete| delete.only_target.is_none())
    }
}
