//! The table properties that say how a Parquet file is written.

use ::iceberg::spec::Schema;
use anyhow::{Context, Result, bail};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;

use crate::iceberg::metadata::Properties;

/// Longer bounds are cut short in a footer, which Trino refuses past 15 MB.
pub const LONGEST_BOUND: usize = 1024;

/// With Iceberg's defaults. A row group is held in memory until it is full, so `largest_row_group` caps its bytes.
pub fn writer_properties(table: &Properties, schema: &Schema, largest_row_group: usize) -> Result<WriterProperties> {
    let number = |name: &str| table.number(&format!("write.parquet.{name}")).filter(|n| *n > 0).map(|n| n as usize);
    let mut properties = WriterProperties::builder()
        .set_compression(compression(table)?)
        .set_max_row_group_bytes(Some(number("row-group-size-bytes").unwrap_or(128 << 20).min(largest_row_group)))
        .set_max_row_group_row_count(number("row-group-limit"))
        .set_data_page_size_limit(number("page-size-bytes").unwrap_or(1 << 20))
        .set_data_page_row_count_limit(number("page-row-limit").unwrap_or(20_000))
        .set_dictionary_page_size_limit(number("dict-size-bytes").unwrap_or(2 << 20))
        .set_statistics_truncate_length(Some(LONGEST_BOUND));
    for name in schema.field_id_to_name_map().values() {
        let setting = |setting: &str| table.get(&format!("write.parquet.bloom-filter-{setting}.column.{name}"));
        if setting("enabled").is_some_and(|value| value.trim().eq_ignore_ascii_case("true")) {
            let path = match schema.as_struct().field_by_name(name) {
                Some(_) => ColumnPath::from(name.as_str()),
                None => ColumnPath::new(name.split('.').map(str::to_owned).collect()),
            };
            let chance = setting("fpp").and_then(|text| text.trim().parse().ok()).filter(|p| 0.0 < *p && *p < 1.0);
            properties = properties.set_column_bloom_filter_fpp(path, chance.unwrap_or(0.01));
        }
    }
    Ok(properties.build())
}

fn compression(table: &Properties) -> Result<Compression> {
    let codec = table.get("write.parquet.compression-codec").unwrap_or("zstd").trim().to_ascii_lowercase();
    let level = table.number("write.parquet.compression-level").and_then(|level| u32::try_from(level).ok());
    let compression = match codec.as_str() {
        "zstd" => ZstdLevel::try_new(level.unwrap_or(3) as i32).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.unwrap_or(6)).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level.unwrap_or(1)).map(Compression::BROTLI),
        "snappy" => Ok(Compression::SNAPPY),
        "lz4" => Ok(Compression::LZ4),
        "lz4_raw" => Ok(Compression::LZ4_RAW),
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        other => bail!("write.parquet.compression-codec is {other}, which icepatrol cannot write"),
    };
    compression.context("write.parquet.compression-level is not valid")
}
