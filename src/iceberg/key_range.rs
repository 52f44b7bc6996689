//! The range of a key column's values in one file, from its manifest entry. It tells which equality deletes cannot match
//! the file, and which files are neighbours.

use ::iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyRange {
    pub field_id: i32,
    pub lower: Bound,
    upper: Bound,
    may_have_nulls: bool,
}

/// A lower or upper bound. Those of one column order as their values do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Bound {
    Number(i128),
    /// A float's bits, changed by [`flip_negative`].
    Float(i64),
    Bytes(Vec<u8>),
}

impl KeyRange {
    /// Returns `None` if the bounds are invalid, or of a type that writers order in more than one way.
    pub fn new(field_id: i32, kind: &PrimitiveType, bounds: [&[u8]; 2], nulls: Option<i64>) -> Option<KeyRange> {
        let (lower, upper) = (Bound::decode(kind, bounds[0])?, Bound::decode(kind, bounds[1])?);
        (lower <= upper).then_some(KeyRange { field_id, lower, upper, may_have_nulls: nulls != Some(0) })
    }

    /// Whether the ranges are of one field and share no value. In an equality delete, a null matches a null, and a
    /// NaN, which bounds pass over, a NaN.
    pub fn is_disjoint_from(&self, other: &KeyRange) -> bool {
        self.field_id == other.field_id
            && !matches!(self.lower, Bound::Float(_))
            && !(self.may_have_nulls && other.may_have_nulls)
            && (self.upper < other.lower || other.upper < self.lower)
    }
}

impl Bound {
    pub fn decode(kind: &PrimitiveType, bytes: &[u8]) -> Option<Bound> {
        use PrimitiveType::*;
        // Adding zero makes a negative zero positive.
        let float = |value: f64| (!value.is_nan()).then(|| Bound::Float(flip_negative((value + 0.0).to_bits() as i64)));
        let number = match (kind, bytes.len()) {
            (String | Binary | Fixed(_), _) => return Some(Bound::Bytes(bytes.to_vec())),
            (Float | Double, 4) => return float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
            (Double, 8) => return float(f64::from_le_bytes(bytes.try_into().ok()?)),
            (Boolean, 1) => (bytes[0] != 0).into(),
            (Int | Date | Long, 4) => i32::from_le_bytes(bytes.try_into().ok()?).into(),
            (Long | Time | Timestamp | Timestamptz | TimestampNs | TimestamptzNs, 8) => {
                i64::from_le_bytes(bytes.try_into().ok()?).into()
            }
            (Decimal { .. }, 1..=16) => {
                bytes[1..].iter().fold(i128::from(bytes[0] as i8), |number, byte| number << 8 | i128::from(*byte))
            }
            _ => return None,
        };
        Some(Bound::Number(number))
    }

    pub fn as_float(&self) -> Option<f64> {
        let Bound::Float(bits) = self else { return None };
        Some(f64::from_bits(flip_negative(*bits) as u64))
    }
}

/// Makes a float's bits order as the float does, or undoes that.
pub(super) fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longs(lower: i64, upper: i64, nulls: Option<i64>) -> KeyRange {
        KeyRange::new(1, &PrimitiveType::Long, [&lower.to_le_bytes(), &upper.to_le_bytes()], nulls).unwrap()
    }

    #[test]
    fn only_ranges_that_share_no_value_and_no_null_are_disjoint() {
        assert!(longs(-5, 3, Some(0)).is_disjoint_from(&longs(4, 300, None)));
        assert!(!longs(-5, 4, Some(0)).is_disjoint_from(&longs(4, 300, Some(0))));
        assert!(!longs(-5, 3, Some(1)).is_disjoint_from(&longs(4, 300, None)));
        assert!(!longs(-5, 3, Some(0)).is_disjoint_from(&KeyRange { field_id: 2, ..longs(4, 300, Some(0)) }));
        let floats = |lower: f64, upper: f64| {
            KeyRange::new(1, &PrimitiveType::Double, [&lower.to_le_bytes(), &upper.to_le_bytes()], Some(0)).unwrap()
        };
        assert!(floats(-9.0, -2.5).upper < floats(-1.0, 4.0).lower);
        assert!(!floats(-9.0, -2.5).is_disjoint_from(&floats(-1.0, 4.0)));
    }

    #[test]
    fn bounds_are_ordered_by_value_whatever_their_width() {
        let (low, high) = ((-2i32).to_le_bytes(), 256i32.to_le_bytes());
        let promoted = KeyRange::new(1, &PrimitiveType::Long, [&low, &high], Some(0)).unwrap();
        assert!(
            !promoted.is_disjoint_from(&longs(255, 255, Some(0))) && promoted.is_disjoint_from(&longs(-9, -3, None))
        );
        let decimal = PrimitiveType::Decimal { precision: 9, scale: 2 };
        let range = KeyRange::new(1, &decimal, [&[0xff, 0x00], &[0x05]], None).unwrap();
        assert_eq!((range.lower, range.upper), (Bound::Number(-256), Bound::Number(5)));
        assert!(KeyRange::new(1, &PrimitiveType::Long, [&high, &low], None).is_none());
        assert!(KeyRange::new(1, &PrimitiveType::Uuid, [&[0; 16], &[1; 16]], None).is_none());
    }
}
