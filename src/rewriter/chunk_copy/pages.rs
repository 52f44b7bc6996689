//! Lists a column chunk's pages from their headers.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

#[derive(Default)]
pub struct Pages {
    pub data: Vec<DataPage>,
    /// How many pages have each type and encoding, the dictionary page included.
    pub encodings: Vec<PageEncodingStats>,
}

pub struct DataPage {
    /// Its place in the chunk, with its header.
    pub bytes: Range<u64>,
    /// Its values, counting nulls.
    pub values: usize,
    /// The rows and the nulls that a header of version 2 claims.
    pub claimed: Option<(usize, usize)>,
}

/// Returns a chunk's pages, or `None` unless all have the encodings that the writer uses: a dictionary page first, if
/// any, and then data pages that are plain or use the dictionary. Not every engine reads the other encodings.
pub fn of(content: &Bytes, column: &ColumnDescPtr) -> Option<Pages> {
    // With no codec named, the reader leaves the pages compressed.
    let metadata = ColumnChunkMetaData::builder(column.clone()).set_total_compressed_size(content.len() as i64);
    let chunk = Arc::new(TrackedChunk { content: content.clone(), header_start: 0.into(), page_end: 0.into() });
    let is_rle = |encoding: Encoding, max_level: i16| max_level == 0 || encoding == Encoding::RLE;
    let (mut pages, mut end) = (Pages::default(), 0);
    for page in SerializedPageReader::new(chunk.clone(), &metadata.build().ok()?, 0, None).ok()? {
        let (page, bytes) = (page.ok()?, chunk.header_start.load(Relaxed)..chunk.page_end.load(Relaxed));
        if std::mem::replace(&mut end, bytes.end) != bytes.start {
            return None;
        }
        if !matches!(page.encoding(), Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY) {
            return None;
        }
        let values = page.num_values() as usize;
        match page {
            Page::DictionaryPage { .. } if bytes.start == 0 => {}
            Page::DataPage { num_values: 1.., def_level_encoding, rep_level_encoding, .. }
                if is_rle(def_level_encoding, column.max_def_level())
                    && is_rle(rep_level_encoding, column.max_rep_level()) =>
            {
                pages.data.push(DataPage { bytes, values, claimed: None })
            }
            Page::DataPageV2 { num_values: 1.., num_rows, num_nulls, .. } => {
                pages.data.push(DataPage { bytes, values, claimed: Some((num_rows as usize, num_nulls as usize)) })
            }
            _ => return None,
        }
        pages.count(page.page_type(), page.encoding());
    }
    (end == content.len() as u64 && !pages.data.is_empty()).then_some(pages)
}

impl Pages {
    fn count(&mut self, page_type: PageType, encoding: Encoding) {
        match self.encodings.iter_mut().find(|known| (known.page_type, known.encoding) == (page_type, encoding)) {
            Some(known) => known.count += 1,
            None => self.encodings.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
    }
}

/// A chunk that records where its last page lay, which the parquet crate's page reader does not tell.
struct TrackedChunk {
    content: Bytes,
    header_start: AtomicU64,
    page_end: AtomicU64,
}

impl Length for TrackedChunk {
    fn len(&self) -> u64 {
        self.content.len() as u64
    }
}

impl ChunkReader for TrackedChunk {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.header_start.store(start, Relaxed);
        self.content.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.page_end.store(start + length as u64, Relaxed);
        self.content.get_bytes(start, length)
    }
}
