//! Applies a partition or sort transform to an array of values.

use std::sync::Arc;

use ::iceberg::spec::Transform;
use ::iceberg::transform::create_transform_function;
use anyhow::{Result, bail, ensure};
use duckdb::arrow::array::{Array, ArrayRef, AsArray};
use duckdb::arrow::compute::cast;
use duckdb::arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};

pub fn apply(transform: Transform, values: ArrayRef) -> Result<ArrayRef> {
    let nulls = values.logical_null_count();
    let transformed: ArrayRef = match (transform, values.data_type()) {
        (Transform::Bucket(0) | Transform::Truncate(0), _) => bail!("the transform {transform} is not valid"),
        // Before 1970, the iceberg crate puts a day's last second in the next day.
        (Transform::Day, DataType::Timestamp(unit, _)) => {
            let day: i64 = if *unit == TimeUnit::Nanosecond { 86_400_000_000_000 } else { 86_400_000_000 };
            let times = cast(&values, &DataType::Int64)?;
            Arc::new(times.as_primitive::<Int64Type>().unary::<_, Date32Type>(|time| time.div_euclid(day) as i32))
        }
        (Transform::Truncate(_), DataType::LargeBinary) => apply(transform, cast(&values, &DataType::Binary)?)?,
        _ => create_transform_function(&transform)?.transform(values)?,
    };
    let is_whole = transform == Transform::Void || transformed.logical_null_count() == nulls;
    ensure!(is_whole, "a value is out of the range of the transform {transform}");
    Ok(transformed)
}

#[cfg(test)]
mod tests {
    use duckdb::arrow::array::TimestampMicrosecondArray;

    use super::*;

    #[test]
    fn a_time_before_1970_lies_in_its_own_day_and_one_out_of_range_is_an_error() {
        let times = |values: Vec<i64>| Arc::new(TimestampMicrosecondArray::from(values));
        let days = apply(Transform::Day, times(vec![-86_400_500_000, -86_400_000_000, -1, 0])).unwrap();
        assert_eq!(days.as_primitive::<Date32Type>().values(), &[-2, -1, -1, 0]);
        assert!(apply(Transform::Month, times(vec![i64::MAX])).is_err());
    }
}
