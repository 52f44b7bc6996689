//! The minimum, the maximum and the NaNs of a leaf column, measured from its decoded values.

use anyhow::{Result, bail};
use duckdb::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray};
use duckdb::arrow::buffer::ScalarBuffer;
use duckdb::arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use super::leaves::Leaf;

/// A value of a leaf column. Two of one column compare as Parquet orders them, with -0.0 before 0.0.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// A boolean, an integer, an unscaled decimal, or a float's bits after [`float_order`] or [`double_order`].
    Number(i128),
    Bytes(Vec<u8>),
}

/// A leaf's array, by how its values are laid out.
pub enum Values {
    Booleans(BooleanArray),
    Ints(ScalarBuffer<i32>),
    Longs(ScalarBuffer<i64>),
    Decimals(ScalarBuffer<i128>),
    Floats(ScalarBuffer<f32>),
    Doubles(ScalarBuffer<f64>),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
}

#[derive(Clone, Default)]
pub struct ValueRange {
    pub nans: i64,
    /// The minimum and the maximum, which ignore NaN.
    pub bounds: Option<(Value, Value)>,
}

impl Value {
    /// Returns the bytes that stand for the value in statistics and in a Bloom filter.
    pub fn plain(&self, column: &ColumnDescriptor) -> Vec<u8> {
        let number = match self {
            Value::Number(number) => *number,
            Value::Bytes(bytes) => return bytes.clone(),
        };
        match column.physical_type() {
            Physical::BOOLEAN => vec![number as u8],
            Physical::INT32 => (number as i32).to_le_bytes().into(),
            Physical::INT64 => (number as i64).to_le_bytes().into(),
            Physical::FLOAT => float_order(number as i32).to_le_bytes().into(),
            Physical::DOUBLE => double_order(number as i64).to_le_bytes().into(),
            _ => number.to_be_bytes()[16 - column.type_length().clamp(0, 16) as usize..].into(),
        }
    }

    fn number(&self) -> i128 {
        if let Value::Number(number) = self { *number } else { 0 }
    }
}

/// Turns a float's bits into an integer with the order of `total_cmp`, and such an integer back into the bits.
fn float_order(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

fn double_order(bits: i64) -> i64 {
    bits ^ (bits >> 63 & i64::MAX)
}

impl Values {
    pub fn of(array: &ArrayRef) -> Result<Values> {
        fn native<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        Ok(match array.data_type() {
            DataType::Boolean => Values::Booleans(array.as_boolean().clone()),
            DataType::Int32 | DataType::Date32 => Values::Ints(native(array)),
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => Values::Longs(native(array)),
            DataType::Decimal128(..) => Values::Decimals(native(array)),
            DataType::Float32 => Values::Floats(native(array)),
            DataType::Float64 => Values::Doubles(native(array)),
            DataType::Utf8View => Values::Views(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => Values::Views(array.as_binary_view().clone()),
            DataType::FixedSizeBinary(_) => Values::Fixed(array.as_fixed_size_binary().clone()),
            other => bail!("internal error: a column of {other} cannot be measured"),
        })
    }

    pub fn at(&self, slot: usize) -> Value {
        match self {
            Values::Booleans(values) => Value::Number(values.value(slot).into()),
            Values::Ints(values) => Value::Number(values[slot].into()),
            Values::Longs(values) => Value::Number(values[slot].into()),
            Values::Decimals(values) => Value::Number(values[slot]),
            Values::Floats(values) => Value::Number(float_order(values[slot].to_bits() as i32).into()),
            Values::Doubles(values) => Value::Number(double_order(values[slot].to_bits() as i64).into()),
            Values::Views(values) => Value::Bytes(values.value(slot).into()),
            Values::Fixed(values) => Value::Bytes(values.value(slot).into()),
        }
    }
}

impl ValueRange {
    pub fn add(&mut self, leaf: &Leaf) -> Result<()> {
        fn numbers<T: Ord + Copy + Into<i128>>(
            leaf: &Leaf,
            value: impl FnMut(usize) -> Option<T>,
        ) -> Option<(Value, Value)> {
            extremes(leaf, value).map(|(min, max)| (Value::Number(min.into()), Value::Number(max.into())))
        }
        let bytes = |(min, max): (&[u8], &[u8])| (Value::Bytes(min.into()), Value::Bytes(max.into()));
        let mut nans = 0;
        let mut is_number = |is_nan: bool| {
            nans += i64::from(is_nan);
            !is_nan
        };
        let bounds = match &Values::of(&leaf.values)? {
            Values::Booleans(values) => numbers(leaf, |slot| Some(values.value(slot))),
            Values::Ints(values) => numbers(leaf, |slot| Some(values[slot])),
            Values::Longs(values) => numbers(leaf, |slot| Some(values[slot])),
            Values::Decimals(values) => numbers(leaf, |slot| Some(values[slot])),
            Values::Floats(values) => {
                numbers(leaf, |at| is_number(values[at].is_nan()).then(|| float_order(values[at].to_bits() as i32)))
            }
            Values::Doubles(values) => {
                numbers(leaf, |at| is_number(values[at].is_nan()).then(|| double_order(values[at].to_bits() as i64)))
            }
            Values::Views(values) => view_extremes(leaf, values).map(bytes),
            Values::Fixed(values) => extremes(leaf, |slot| Some(values.value(slot))).map(bytes),
        };
        self.merge(ValueRange { nans, bounds });
        Ok(())
    }

    pub fn merge(&mut self, other: ValueRange) {
        self.nans += other.nans;
        self.bounds = match (self.bounds.take(), other.bounds) {
            (Some((min, max)), Some((other_min, other_max))) => Some((min.min(other_min), max.max(other_max))),
            (own, other) => own.or(other),
        };
    }

    /// Returns a column chunk's statistics with this minimum and maximum.
    pub fn statistics(&self, column: &ColumnDescriptor, nulls: Option<u64>) -> Statistics {
        fn typed<T>(
            range: &ValueRange,
            column: &ColumnDescriptor,
            nulls: Option<u64>,
            value: impl Fn(&Value) -> T,
        ) -> ValueStatistics<T> {
            let (min, max) = range.bounds.as_ref().map(|(min, max)| (value(min), value(max))).unzip();
            let is_signed = column.sort_order().is_signed();
            ValueStatistics::new(min, max, None, nulls, false).with_backwards_compatible_min_max(is_signed)
        }
        let float = |it: &Value| f32::from_bits(float_order(it.number() as i32) as u32);
        let double = |it: &Value| f64::from_bits(double_order(it.number() as i64) as u64);
        match column.physical_type() {
            Physical::BOOLEAN => typed(self, column, nulls, |it| it.number() != 0).into(),
            Physical::INT32 => typed(self, column, nulls, |it| it.number() as i32).into(),
            Physical::INT64 => typed(self, column, nulls, |it| it.number() as i64).into(),
            Physical::FLOAT => typed(self, column, nulls, float).into(),
            Physical::DOUBLE => typed(self, column, nulls, double).into(),
            Physical::BYTE_ARRAY => typed(self, column, nulls, |it| ByteArray::from(it.plain(column))).into(),
            _ => typed(self, column, nulls, |it| FixedLenByteArray::from(it.plain(column))).into(),
        }
    }
}

/// Returns the least and the greatest of what `value` gives for the slots that hold one.
fn extremes<T: Ord + Copy>(leaf: &Leaf, mut value: impl FnMut(usize) -> Option<T>) -> Option<(T, T)> {
    let mut found: Option<(T, T)> = None;
    leaf.for_each_slot(|slot| {
        if let Some(value) = value(slot) {
            found = Some(found.map_or((value, value), |(min, max)| (min.min(value), max.max(value))));
        }
    });
    found
}

/// Returns the least and the greatest string. Most need no comparison: either their first four bytes, which the view
/// holds, lie between those of others, or they come from a dictionary and the same view has been seen.
fn view_extremes<'a>(leaf: &Leaf, values: &'a BinaryViewArray) -> Option<(&'a [u8], &'a [u8])> {
    const SEEN_BITS: u32 = 10;
    let (views, mut seen, mut lowest, mut highest) = (values.views(), [u128::MAX; 1 << SEEN_BITS], u32::MAX, 0);
    extremes(leaf, |slot| {
        let view = views[slot];
        let prefix = ((view >> 32) as u32).swap_bytes();
        if lowest < prefix && prefix < highest {
            return None;
        }
        (lowest, highest) = (lowest.min(prefix), highest.max(prefix));
        let hash = (view as u64 ^ (view >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SEEN_BITS);
        (std::mem::replace(&mut seen[hash as usize], view) != view).then(|| values.value(slot))
    })
}
