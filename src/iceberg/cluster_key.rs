//! The key by which a table's rows are ordered: the setting `cluster_by`, or else the table's sort order.

use ::iceberg::spec::{NullOrder, PrimitiveType, SortDirection, SortField, Transform};
use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::columns::{self, Column};
use super::layout::Layout;
use super::metadata::Metadata;
use crate::record::clustering::ClusterBy;

#[derive(Clone)]
pub struct ClusterKey {
    pub fields: Vec<KeyField>,
    pub is_zorder: bool,
    /// `None` if the key comes from `cluster_by`.
    pub sort_order_id: Option<i64>,
}

#[derive(Clone)]
pub struct KeyField {
    pub sort: SortField,
    pub column: Column,
    pub kind: PrimitiveType,
}

/// Whether a table may have a key, which is known without parsing its schema.
pub fn may_have_key(metadata: &Metadata, cluster_by: Option<&ClusterBy>) -> bool {
    // The spec reserves the order id 0 for an unsorted table.
    cluster_by.is_some() || metadata.default_sort_order_id.is_some_and(|id| id != 0)
}

impl ClusterKey {
    pub fn of(layout: &Layout, cluster_by: Option<&ClusterBy>) -> Result<Option<ClusterKey>> {
        match cluster_by {
            Some(setting) => ClusterKey::of_setting(layout, setting).map(Some),
            None => ClusterKey::of_sort_order(layout),
        }
    }

    /// Returns the key that any rewrite keeps. A `cluster_by` that does not fit the table must not stop a compaction.
    pub fn kept_by_rewrites(layout: &Layout, cluster_by: Option<&ClusterBy>) -> Result<Option<ClusterKey>> {
        ClusterKey::of(layout, cluster_by).or_else(|_| ClusterKey::of_sort_order(layout))
    }

    fn of_sort_order(layout: &Layout) -> Result<Option<ClusterKey>> {
        let Some(order) = layout.sort_order()? else { return Ok(None) };
        let current = layout.columns().next().unwrap_or_default();
        let field = |sort: SortField| {
            let column = current.iter().find(|column| column.id == sort.source_id);
            let typed = column.and_then(|column| Some((column.clone(), column.primitive_type()?)));
            let (column, kind) =
                typed.with_context(|| format!("its sort order has the unknown field {}", sort.source_id))?;
            Ok(KeyField { sort, column, kind })
        };
        let fields = order.fields.into_iter().map(field).collect::<Result<_>>()?;
        Ok(Some(ClusterKey { fields, is_zorder: false, sort_order_id: Some(order.order_id) }))
    }

    /// Finds each column by the field id that it had, by its name, or by the name that it had in an older schema.
    fn of_setting(layout: &Layout, setting: &ClusterBy) -> Result<ClusterKey> {
        let current = layout.columns().next().unwrap_or_default();
        let with_id = |id: i32| current.iter().find(|column| column.id == id);
        let mut fields: Vec<KeyField> = Vec::new();
        for (position, name) in setting.columns.iter().enumerate() {
            let known = setting.field_ids.as_ref().and_then(|ids| with_id(*ids.get(position)?));
            let in_schema = |schema: Vec<Column>| with_id(columns::named(&schema, name, Column::name)?.id);
            let Some(column) = known.or_else(|| layout.columns().find_map(in_schema)) else {
                let hint = columns::suggest(name, current.iter().map(Column::name));
                bail!("cluster_by names {name}, which is not one of its columns{hint}");
            };
            // Engines disagree on the order of UUIDs, so their bounds are of no use.
            let kind = column.primitive_type().filter(|kind| *kind != PrimitiveType::Uuid);
            let kind = kind.with_context(|| format!("cluster_by names {name}, whose type is {}", column.kind))?;
            ensure!(fields.iter().all(|it| it.column.id != column.id), "cluster_by names {} twice", column.name());
            let (direction, null_order) = (SortDirection::Ascending, NullOrder::First);
            let sort = SortField { source_id: column.id, transform: Transform::Identity, direction, null_order };
            fields.push(KeyField { sort, column: column.clone(), kind });
        }
        Ok(ClusterKey { fields, is_zorder: setting.is_zorder, sort_order_id: None })
    }

    pub fn field_ids(&self) -> Vec<i32> {
        self.fields.iter().map(|field| field.column.id).collect()
    }

    /// Spells the key with its columns' current names, such as `zorder(a, b)` or `day(at), id`.
    pub fn describe(&self) -> String {
        let spell = |field: &KeyField| match field.sort.transform {
            Transform::Identity => field.column.name(),
            transform => format!("{transform}({})", field.column.name()),
        };
        let list = Vec::from_iter(self.fields.iter().map(spell)).join(", ");
        if self.is_zorder { format!("zorder({list})") } else { list }
    }

    pub fn sorted_runs(&self, target_bytes: i64) -> SortedRuns {
        let fields = self.fields.iter().map(|field| format!("{} {}", field.sort.source_id, field.sort.transform));
        let digest = Sha256::digest(format!("{} {target_bytes} {}", self.is_zorder, Vec::from_iter(fields).join(",")));
        SortedRuns(format!("-sorted-{:08x}-", u32::from_be_bytes(std::array::from_fn(|index| digest[index]))))
    }
}

/// Marks the names of the files that one sort writes, by one key and for one target size.
///
/// Sorting such a run again would give the same files, which its bounds alone do not show if its key has few values.
#[derive(Clone)]
pub struct SortedRuns(String);

impl SortedRuns {
    /// Returns the ending for the names of a new run's files.
    pub fn new_ending(&self) -> String {
        format!("{}{:016x}.parquet", self.0, rand::random::<u64>())
    }

    pub fn run_of(&self, path: &str) -> Option<u64> {
        u64::from_str_radix(path.strip_suffix(".parquet")?.rsplit_once(&self.0)?.1, 16).ok()
    }
}
