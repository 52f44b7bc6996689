//! Chooses, for each column of a large file, whether it gets a dictionary and at which level zstd compresses it.
//!
//! On ids, hashes and measurements both take much of the time, and make the file no smaller.

use std::io;

use anyhow::Result;
use duckdb::arrow::array::RecordBatch;
use duckdb::arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory};
use parquet::basic::{Compression, Encoding, PageType, ZstdLevel};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;

use super::leaves;
use super::settings::WriteSettings;

/// A sample is taken of a file that will have this many times its rows, so that it costs little.
const FILE_OVER_SAMPLE: usize = 32;
/// A sample with fewer values of a column says nothing of it.
const LEAST_VALUES: i64 = 2048;
/// Level 1 is chosen if it makes a sample at most this many times as large as the default level does.
const TOLERATED_GROWTH: f64 = 1.01;

/// What a bin's rows have shown so far of each leaf column.
pub struct Encodings(Vec<Column>);

#[derive(Clone, Default)]
struct Column {
    takes_level_1: bool,
    /// The compressed bytes of a value in the last sample, without a dictionary.
    value_bytes: Option<f64>,
    /// What `value_bytes` was when a dictionary last overflowed in the first half of a chunk.
    overflowed_at: Option<f64>,
}

impl Encodings {
    pub fn new(columns: usize) -> Encodings {
        Encodings(vec![Column::default(); columns])
    }

    /// Compresses the first rows of a file that will have about `file_rows`, at each level that the table allows.
    pub fn sample(&mut self, rows: &RecordBatch, file_rows: usize, settings: &WriteSettings) -> Result<()> {
        let counts = Vec::from_iter(leaves::of(rows.columns(), None).iter().map(leaves::Leaf::count));
        if file_rows / FILE_OVER_SAMPLE < rows.num_rows() || counts.iter().all(|count| *count < LEAST_VALUES) {
            return Ok(());
        }
        let plain = || settings.properties().set_dictionary_enabled(false);
        let usual = compressed_sizes(rows, plain(), settings)?;
        let at_level_1 = || compressed_sizes(rows, plain().set_compression(level_1()), settings);
        let quick = settings.may_lower_level.then(at_level_1).transpose()?;
        for (position, column) in self.0.iter_mut().enumerate() {
            let (size, is_telling) = (usual[position], counts[position] >= LEAST_VALUES);
            column.value_bytes = is_telling.then(|| size / counts[position] as f64);
            column.takes_level_1 =
                is_telling && quick.as_ref().is_some_and(|it| it[position] <= size * TOLERATED_GROWTH);
        }
        Ok(())
    }

    /// Notes how the leaf column at `position` came out in a row group.
    pub fn learn(&mut self, position: usize, chunk: &ColumnChunkMetaData) {
        let pages = |encoding: Encoding| -> i32 {
            let counts = chunk.page_encoding_stats().into_iter().flatten();
            counts.filter(|it| it.page_type == PageType::DATA_PAGE && it.encoding == encoding).map(|it| it.count).sum()
        };
        if chunk.dictionary_page_offset().is_some() {
            let column = &mut self.0[position];
            column.overflowed_at =
                column.value_bytes.filter(|_| pages(Encoding::PLAIN) > pages(Encoding::RLE_DICTIONARY));
        }
    }

    /// Returns the writers for a row group. A column gets its dictionary back once its values compress twice as well.
    pub fn column_writers(&self, schema: &SchemaRef, settings: &WriteSettings) -> Result<Vec<ArrowColumnWriter>> {
        let mut properties = settings.properties();
        for (column, path) in self.0.iter().zip(settings.schema.columns().iter().map(|column| column.path())) {
            if column.takes_level_1 {
                properties = properties.set_column_compression(path.clone(), level_1());
            }
            if column.overflowed_at.zip(column.value_bytes).is_some_and(|(then, now)| 2.0 * now >= then) {
                properties = properties.set_column_dictionary_enabled(path.clone(), false);
            }
        }
        column_writers(schema, properties, settings)
    }
}

fn level_1() -> Compression {
    Compression::ZSTD(ZstdLevel::try_new(1).expect("1 is a level of zstd"))
}

fn compressed_sizes(
    rows: &RecordBatch,
    properties: WriterPropertiesBuilder,
    settings: &WriteSettings,
) -> Result<Vec<f64>> {
    let writers = column_writers(rows.schema_ref(), properties, settings)?;
    let size = |(leaf, mut writer): (_, ArrowColumnWriter)| {
        writer.write(leaf)?;
        Ok(writer.close()?.close().metadata.compressed_size() as f64)
    };
    leaves::for_writers(rows)?.iter().zip(writers).map(size).collect()
}

/// Creates writers with other properties than those of the file that will get their chunks.
fn column_writers(
    schema: &SchemaRef,
    properties: WriterPropertiesBuilder,
    settings: &WriteSettings,
) -> Result<Vec<ArrowColumnWriter>> {
    let file = SerializedFileWriter::new(io::sink(), settings.schema.root_schema_ptr(), properties.build().into())?;
    Ok(ArrowRowGroupWriterFactory::new(&file, schema.clone()).create_column_writers(0)?)
}
