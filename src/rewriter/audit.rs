//! The check that a rewrite lost no value. Each leaf column of an input must be carried over, or be known to have left
//! the schema, and the outputs must have as many values in it as the inputs' footers say, less those in deleted rows.
//!
//! It works from the footers as they are stored, and must share no logic with `nesting` or `projection`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ::iceberg::spec::{MappedField, NameMapping, NestedField, SchemaRef, Type};
use anyhow::{Context, Result, bail, ensure};
use duckdb::arrow::array::RecordBatch;
use duckdb::arrow::buffer::BooleanBuffer;
use parquet::basic::Repetition;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::Type as Node;

use super::leaves;
use super::parquet_schema::LAST_DATA_FIELD_ID;

pub struct Audit {
    schema: SchemaRef,
    last_column_id: i32,
    /// The sources of identity partitions.
    partition_ids: HashSet<i32>,
    /// The name mapping, as one field that holds the columns.
    mapping: MappedField,
    /// Each field of the schema in the same form, for the levels of a file that have no id.
    fields: HashMap<i32, MappedField>,
    expected: HashMap<i32, i64>,
    /// The columns that may have more values than were read: from the partition, a default or row lineage.
    filled: HashSet<i32>,
}

/// The non-null values that were counted in one input, before any projection.
#[derive(Clone)]
pub struct ValueCounts {
    /// For each leaf column that is decoded: its position in the file, its values, and those in deleted rows.
    columns: Vec<(usize, i64, i64)>,
}

/// The table field that a leaf column of an input belongs to.
#[derive(Clone, Copy)]
enum Origin {
    Field(i32),
    Dropped,
    Unknown,
}

impl ValueCounts {
    pub fn new(decoded_leaves: &[usize]) -> ValueCounts {
        ValueCounts { columns: decoded_leaves.iter().map(|position| (*position, 0, 0)).collect() }
    }

    pub fn add(&mut self, stored: &RecordBatch, kept: Option<&BooleanBuffer>) {
        for (column, leaf) in self.columns.iter_mut().zip(leaves::of(stored.columns(), None)) {
            column.1 += leaf.count();
        }
        let Some(kept) = kept else { return };
        for (column, leaf) in self.columns.iter_mut().zip(leaves::of(stored.columns(), Some(&!kept))) {
            column.2 += leaf.count();
        }
    }
}

impl Audit {
    pub fn new(
        schema: SchemaRef,
        mapping: Option<NameMapping>,
        last_column_id: i32,
        partition_ids: HashSet<i32>,
    ) -> Audit {
        let columns = mapping.map(|mapping| mapping.fields().to_vec()).unwrap_or_default();
        Audit {
            fields: schema.field_id_to_fields().iter().map(|(id, field)| (*id, as_mapped(field))).collect(),
            mapping: MappedField::new(None, Vec::new(), columns),
            schema,
            last_column_id,
            partition_ids,
            expected: HashMap::new(),
            filled: HashSet::new(),
        }
    }

    /// Checks one input, and adds its value counts to those that the outputs must have.
    pub fn add_input(&mut self, path: &str, footer: &ParquetMetaData, counts: &ValueCounts) -> Result<()> {
        let (root, mut origins) = (footer.file_metadata().schema(), Vec::new());
        let has_ids = root.get_fields().iter().any(|column| column.get_basic_info().has_id());
        let start = if has_ids { Vec::new() } else { vec![&self.mapping] };
        self.trace(root, &start, has_ids, &mut origins);

        let decoded: HashMap<_, _> = counts.columns.iter().map(|(at, all, deleted)| (*at, (*all, *deleted))).collect();
        let mut carried = HashSet::new();
        for (position, origin) in origins.into_iter().enumerate() {
            let descriptor = footer.file_metadata().schema_descr().column(position);
            let column = descriptor.path().string();
            let (read, deleted) = decoded.get(&position).map_or((None, 0), |(all, deleted)| (Some(*all), *deleted));
            let is_nested = descriptor.path().parts().len() > 1;
            // DuckDB counts too many nulls in a list of structs, so a nested column's footer gives only a lower limit.
            let stored = match values_in(footer, position) {
                Some(least) if is_nested => read.map(|read| read.max(least)),
                counted => counted.or(read),
            };
            match origin {
                Origin::Dropped => {}
                Origin::Unknown if stored == Some(0) => {}
                Origin::Unknown if has_ids => bail!(
                    "{path} has the column {column}, whose field id the table has never had, and a rewrite would lose it"
                ),
                Origin::Unknown => bail!(
                    "{path} has the column {column}, which schema.name-mapping.default lacks, and a rewrite would lose \
                     it: add it to the mapping, with no field-id if it may go"
                ),
                // In an imported file, the partition's value overrules the column.
                Origin::Field(id) if !has_ids && self.partition_ids.contains(&id) => {}
                Origin::Field(id) => {
                    let stored = stored.with_context(|| format!("the column {column} of {path} was not read"))?;
                    let read = read.unwrap_or(0);
                    ensure!(
                        read == stored,
                        "the column {column} of {path} gave {read} values, and its footer says {stored}"
                    );
                    *self.expected.entry(id).or_default() += stored - deleted;
                    carried.insert(id);
                }
            }
        }
        for (id, field) in self.schema.field_id_to_fields() {
            let has_fallback = field.initial_default.is_some() || self.partition_ids.contains(id);
            if *id > LAST_DATA_FIELD_ID || has_fallback && !carried.contains(id) {
                self.filled.insert(*id);
            }
        }
        Ok(())
    }

    /// Compares the expected value counts with the footers of all new files, as read back from storage.
    pub fn check(&self, outputs: &[Arc<ParquetMetaData>]) -> Result<()> {
        let mut written: HashMap<i32, i64> = HashMap::new();
        for footer in outputs {
            for (position, column) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
                let values = values_in(footer, position);
                let values = values.with_context(|| format!("a new file has no counts for {}", column.path()))?;
                *written.entry(column.self_type().get_basic_info().id()).or_default() += values;
            }
        }
        let ids: BTreeSet<_> = written.keys().chain(self.expected.keys()).collect();
        for id in ids {
            let [written, expected] = [&written, &self.expected].map(|counts| counts.get(id).copied().unwrap_or(0));
            ensure!(
                written == expected || written > expected && self.filled.contains(id),
                "the column {} would have {written} values after the rewrite, and has {expected} now",
                self.schema.name_by_field_id(*id).unwrap_or_default()
            );
        }
        Ok(())
    }

    /// Adds the origin of each leaf below `group`. `candidates` are the fields that the group may stand for.
    fn trace(&self, group: &Node, candidates: &[&MappedField], has_ids: bool, origins: &mut Vec<Origin>) {
        for (position, node) in group.get_fields().iter().enumerate() {
            let info = node.get_basic_info();
            let stored_id = (has_ids && info.has_id()).then(|| info.id());
            let own = match stored_id {
                Some(id) => self.fields.get(&id).into_iter().collect(),
                None => by_name(group, position, candidates),
            };
            let own = if is_repeated(node) { through_repetition(group, candidates, own) } else { own };
            let best = own.iter().find(|field| node.is_group() || field.fields().is_empty());
            let is_ignored = best.is_some_and(|field| field.field_id().is_none() && field.fields().is_empty());
            let id = stored_id.or(best.and_then(|field| field.field_id()));
            if is_ignored || id.is_some_and(|id| self.is_dropped(id)) && (node.is_primitive() || !has_ids) {
                origins.extend(std::iter::repeat_n(Origin::Dropped, leaf_count(node)));
            } else if node.is_group() {
                let start = origins.len();
                self.trace(node, &own, has_ids, origins);
                if id.is_some_and(|id| self.is_dropped(id)) {
                    let unknown = origins[start..].iter_mut().filter(|origin| matches!(origin, Origin::Unknown));
                    unknown.for_each(|origin| *origin = Origin::Dropped);
                }
            } else {
                let id = best.and_then(|field| field.field_id()).filter(|id| self.fields.contains_key(id));
                origins.push(id.map_or(Origin::Unknown, Origin::Field));
            }
        }
    }

    fn is_dropped(&self, id: i32) -> bool {
        !self.fields.contains_key(&id) && ((0..=self.last_column_id).contains(&id) || id > LAST_DATA_FIELD_ID)
    }
}

/// The fields that a child of `group` may stand for, the likeliest first. Writers name the levels of lists and maps as
/// they please, so below a repeated group each reading is kept until a name further down rules it out.
fn by_name<'a>(group: &Node, position: usize, candidates: &[&'a MappedField]) -> Vec<&'a MappedField> {
    let named = inside(candidates, group.get_fields()[position].name());
    match (is_repeated(group), group.get_fields().len()) {
        (true, 1) if matches!(group.name(), "list" | "bag") => [candidates, &named[..]].concat(),
        (true, 1) => [&named[..], candidates].concat(),
        (true, 2) => [named, inside(candidates, ["key", "value"][position])].concat(),
        _ => named,
    }
}

/// A repeated node stands for a list's elements or a map's pairs: its own, or those of the group around it.
fn through_repetition<'a>(
    group: &Node,
    candidates: &[&'a MappedField],
    own: Vec<&'a MappedField>,
) -> Vec<&'a MappedField> {
    let around = if group.get_fields().len() == 1 { candidates } else { &[] };
    let maps = around.iter().copied().filter(|field| !inside(&[*field], "key").is_empty()).collect();
    let mut all = [inside(&own, "element"), inside(around, "element"), maps, own].concat();
    let mut seen = HashSet::new();
    all.retain(|field| seen.insert(std::ptr::from_ref(*field)));
    all
}

fn inside<'a>(parents: &[&'a MappedField], name: &str) -> Vec<&'a MappedField> {
    let fields = parents.iter().flat_map(|parent| parent.fields());
    fields.filter(|field| field.names().iter().any(|known| known == name)).map(|field| &**field).collect()
}

fn is_repeated(node: &Node) -> bool {
    node.get_basic_info().has_repetition() && node.get_basic_info().repetition() == Repetition::REPEATED
}

fn leaf_count(node: &Node) -> usize {
    if node.is_primitive() { 1 } else { node.get_fields().iter().map(|field| leaf_count(field)).sum() }
}

fn as_mapped(field: &NestedField) -> MappedField {
    let fields = match &*field.field_type {
        Type::Struct(inner) => inner.fields().iter().map(|field| as_mapped(field)).collect(),
        Type::List(inner) => vec![as_mapped(&inner.element_field)],
        Type::Map(inner) => vec![as_mapped(&inner.key_field), as_mapped(&inner.value_field)],
        _ => Vec::new(),
    };
    MappedField::new(Some(field.id), vec![field.name.clone()], fields)
}

/// How many values other than null a leaf column has, if the footer says.
fn values_in(footer: &ParquetMetaData, position: usize) -> Option<i64> {
    footer.row_groups().iter().try_fold(0i64, |sum, group| {
        let chunk = group.column(position);
        if chunk.column_descr().max_def_level() == 0 {
            return sum.checked_add(chunk.num_values());
        }
        let by_level = chunk.definition_level_histogram().and_then(|levels| levels.values().last().copied());
        let by_nulls = || chunk.num_values().checked_sub_unsigned(chunk.statistics()?.null_count_opt()?);
        sum.checked_add(by_level.or_else(by_nulls)?)
    })
}
