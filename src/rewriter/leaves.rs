//! The leaf arrays of a batch, in the order of a Parquet file's columns.

use anyhow::Result;
use duckdb::arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch};
use duckdb::arrow::buffer::{BooleanBuffer, NullBuffer};
use duckdb::arrow::datatypes::DataType;
use parquet::arrow::arrow_writer::{ArrowLeafColumn, compute_leaves};

pub struct Leaf {
    pub values: ArrayRef,
    /// The slots that hold no value: nulls, those below a null, and those of rows that were not asked for.
    pub absent: Option<NullBuffer>,
}

impl Leaf {
    pub fn count(&self) -> i64 {
        (self.values.len() - self.absent.as_ref().map_or(0, NullBuffer::null_count)) as i64
    }

    pub fn slice(&self, start: usize, length: usize) -> Leaf {
        let absent = self.absent.as_ref().map(|absent| absent.slice(start, length));
        Leaf { values: self.values.slice(start, length), absent }
    }

    /// Folds those of `items`, which has one for each slot, whose slots hold a value.
    #[inline]
    pub fn fold<T: Copy, A>(&self, items: &[T], start: A, mut step: impl FnMut(A, T) -> A) -> A {
        match self.absent.as_ref().filter(|absent| absent.null_count() > 0) {
            Some(absent) => absent.valid_indices().fold(start, |so_far, slot| step(so_far, items[slot])),
            None => items.iter().copied().fold(start, step),
        }
    }

    /// Calls `visit` with each slot that holds a value.
    #[inline]
    pub fn for_each_slot(&self, mut visit: impl FnMut(usize)) {
        if let Some(absent) = self.absent.as_ref().filter(|absent| absent.null_count() > 0) {
            return absent.valid_indices().for_each(visit);
        }
        for slot in 0..self.values.len() {
            visit(slot);
        }
    }
}

/// Returns the leaves of `columns`. With `rows`, the values of unselected rows count as absent.
pub fn of(columns: &[ArrayRef], rows: Option<&BooleanBuffer>) -> Vec<Leaf> {
    let (mut leaves, absent) = (Vec::new(), rows.cloned().map(NullBuffer::new));
    columns.iter().for_each(|column| collect(column, absent.as_ref(), &mut leaves));
    leaves
}

/// Returns a batch's leaves in the form that the parquet crate's column writers take.
pub fn for_writers(batch: &RecordBatch) -> Result<Vec<ArrowLeafColumn>> {
    let fields = batch.schema_ref().fields().iter().zip(batch.columns());
    let by_field = fields.map(|(field, array)| compute_leaves(field, array)).collect::<Result<Vec<_>, _>>()?;
    Ok(by_field.into_iter().flatten().collect())
}

fn collect(array: &ArrayRef, outer: Option<&NullBuffer>, leaves: &mut Vec<Leaf>) {
    let absent = NullBuffer::union(outer, array.logical_nulls().as_ref());
    if let Some((offsets, children)) = items(array) {
        let (start, length) = (offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
        let absent = absent.map(|absent| {
            let mut present = BooleanBufferBuilder::new(length);
            offsets.windows(2).zip(&absent).for_each(|(ends, it)| present.append_n((ends[1] - ends[0]) as usize, it));
            NullBuffer::new(present.finish())
        });
        children.iter().for_each(|child| collect(&child.slice(start, length), absent.as_ref(), leaves));
    } else if let Some(fields) = array.as_struct_opt() {
        fields.columns().iter().for_each(|field| collect(field, absent.as_ref(), leaves));
    } else {
        leaves.push(Leaf { values: array.clone(), absent });
    }
}

/// Returns, for each leaf of a decoded column, how many values Parquet stores for each row. A null or an empty list
/// counts as one. A leaf outside any list or map has `None`, since it has one for every row.
pub fn values_per_row(array: &ArrayRef) -> Vec<Option<Vec<usize>>> {
    if let Some((offsets, children)) = items(array) {
        let of_leaf = |inner: Option<Vec<usize>>| {
            let slots = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            let counts = slots.map(|slots| inner.as_ref().map_or(slots.len(), |inner| inner[slots].iter().sum()));
            Some(counts.map(|count| count.max(1)).collect())
        };
        children.iter().flat_map(values_per_row).map(of_leaf).collect()
    } else if let Some(fields) = array.as_struct_opt() {
        fields.columns().iter().flat_map(values_per_row).collect()
    } else {
        vec![None]
    }
}

/// A list's or a map's offsets, and the arrays that they point into.
pub fn items(array: &ArrayRef) -> Option<(&[i32], &[ArrayRef])> {
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            Some((list.value_offsets(), std::slice::from_ref(list.values())))
        }
        DataType::Map(..) => Some((array.as_map().value_offsets(), array.as_map().entries().columns())),
        _ => None,
    }
}
