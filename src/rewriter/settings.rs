//! The table properties that say how a Parquet file is written.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ::iceberg::spec::{SchemaRef, SortOrder};
use anyhow::{Context, Result, bail};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::encodings::Encodings;
use super::metrics_modes::Mode;
use super::{metrics_modes, parquet_schema};
use crate::iceberg::metadata::Properties;

const PAGE_SETTINGS: [&str; 4] = ["compression-level", "page-size-bytes", "page-row-limit", "dict-size-bytes"];

pub struct WriteSettings {
    pub table_schema: SchemaRef,
    pub schema: SchemaDescriptor,
    pub properties: Arc<WriterProperties>,
    pub row_group_bytes: usize,
    pub row_group_rows: usize,
    /// Whether the table sets the codec's level, or a limit of pages or dictionaries. An input's footer shows none.
    pub has_page_settings: bool,
    /// Whether the codec is zstd, and the table names no level for it.
    pub may_lower_level: bool,
    encodings: Mutex<Encodings>,
    /// The fields for which `write.parquet.stats-enabled.column.*` is off.
    pub without_statistics: HashSet<i32>,
    pub modes: HashMap<i32, Mode>,
    /// Says how many threads may encode a file at the moment.
    pub cores: Box<dyn Fn() -> usize + Send + Sync>,
}

impl WriteSettings {
    /// Reads the properties, with Iceberg's defaults. A row group is held in memory, so `largest_row_group` caps it.
    pub fn of(
        table: &Properties,
        schema: &SchemaRef,
        order: Option<&SortOrder>,
        largest_row_group: usize,
    ) -> Result<WriteSettings> {
        let number = |name: &str| table.number(&format!("write.parquet.{name}")).filter(|n| *n > 0).map(|n| n as usize);
        let compression = compression(table)?;
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_data_page_size_limit(number("page-size-bytes").unwrap_or(1 << 20))
            .set_data_page_row_count_limit(number("page-row-limit").unwrap_or(20_000))
            .set_dictionary_page_size_limit(number("dict-size-bytes").unwrap_or(2 << 20))
            .set_statistics_truncate_length(None)
            .set_key_value_metadata(Some(vec![KeyValue::new("iceberg.schema".into(), serde_json::to_string(schema)?)]));
        let (stored, mut without_statistics) = (parquet_schema::of(schema)?, HashSet::new());
        for column in stored.columns() {
            let id = column.self_type().get_basic_info().id();
            let name = schema.name_by_field_id(id).unwrap_or_default();
            let key = |setting: &str| format!("write.parquet.{setting}.column.{name}");
            if table.flag(&key("stats-enabled")) == Some(false) {
                without_statistics.insert(id);
            }
            if table.flag(&key("bloom-filter-enabled")) == Some(true) {
                let chance = table.get(&key("bloom-filter-fpp")).and_then(double).filter(|p| 0.0 < *p && *p < 1.0);
                let chance = chance.unwrap_or(0.01);
                let most = distinct_values(number("bloom-filter-max-bytes").unwrap_or(1 << 20), chance);
                let expected = number(&format!("bloom-filter-ndv.column.{name}")).map_or(most, |n| most.min(n as u64));
                properties = properties
                    .set_column_bloom_filter_fpp(column.path().clone(), chance)
                    .set_column_bloom_filter_ndv(column.path().clone(), expected);
            }
        }
        Ok(WriteSettings {
            table_schema: schema.clone(),
            may_lower_level: matches!(compression, Compression::ZSTD(_))
                && table.get("write.parquet.compression-level").is_none(),
            encodings: Encodings::new(stored.num_columns()).into(),
            schema: stored,
            properties: Arc::new(properties.build()),
            row_group_bytes: number("row-group-size-bytes").unwrap_or(128 << 20).min(largest_row_group),
            row_group_rows: number("row-group-limit").unwrap_or(usize::MAX),
            has_page_settings: PAGE_SETTINGS.iter().any(|name| table.get(&format!("write.parquet.{name}")).is_some()),
            without_statistics,
            modes: metrics_modes::of(table, schema, order),
            cores: Box::new(|| 1),
        })
    }

    /// Returns the Parquet properties, to be varied.
    pub fn properties(&self) -> WriterPropertiesBuilder {
        self.properties.as_ref().clone().into_builder()
    }

    pub fn encodings(&self) -> MutexGuard<'_, Encodings> {
        self.encodings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_statistics(&self, column: &ColumnDescriptor) -> bool {
        !self.without_statistics.contains(&column.self_type().get_basic_info().id())
    }
}

/// Java's `Double.parseDouble`, for decimal notation.
fn double(text: &str) -> Option<f64> {
    let text = text.trim();
    text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok()
}

/// How many values a Bloom filter of at most `bytes` holds at this chance of a false positive. Its size is a power of
/// two.
fn distinct_values(bytes: usize, chance: f64) -> u64 {
    let bytes = (1u64 << bytes.ilog2()) as f64;
    (bytes * -(1.0 - chance.powf(1.0 / 8.0)).ln()).max(1.0) as u64
}

fn compression(table: &Properties) -> Result<Compression> {
    let codec = table.get("write.parquet.compression-codec").unwrap_or("zstd").to_ascii_lowercase();
    let level = table.number("write.parquet.compression-level").and_then(|level| u32::try_from(level).ok());
    let compression = match codec.as_str() {
        "zstd" => ZstdLevel::try_new(level.unwrap_or(3) as i32).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.unwrap_or(6)).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level.unwrap_or(1)).map(Compression::BROTLI),
        "snappy" => Ok(Compression::SNAPPY),
        "lz4" => Ok(Compression::LZ4),
        "lz4_raw" => Ok(Compression::LZ4_RAW),
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        other => bail!("write.parquet.compression-codec is '{other}', which icepatrol cannot write"),
    };
    compression.context("write.parquet.compression-level is not valid")
}
