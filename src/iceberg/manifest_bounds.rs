//! Reads the bounds that a manifest records for some columns of each live data file.

use anyhow::{Context, Result};

use super::avro::{Array, ReadPlan, Value, WantedField};
use super::manifest::{DELETED, Manifest};

pub struct FileBounds<'a> {
    pub path: &'a str,
    /// The partition tuple, still Avro-encoded as [`Manifest::partition_type`].
    pub partition: &'a [u8],
    pub records: i64,
    pub bytes: i64,
    /// One item for each field that was asked for.
    pub columns: Vec<ColumnBounds<'a>>,
}

pub enum ColumnBounds<'a> {
    /// The lower and the upper bound, in Iceberg's binary form.
    Recorded([&'a [u8]; 2]),
    /// Every value is null or NaN, so no lookup of a value opens the file.
    NoValues,
    Missing,
}

const FIRST_MAP: usize = 5;
const FILE_FIELDS: &[WantedField] = &[
    WantedField::value(100, &["file_path"], 1),
    WantedField::encoded(102, &["partition"], 2),
    WantedField::value(103, &["record_count"], 3),
    WantedField::value(104, &["file_size_in_bytes"], 4),
    WantedField::encoded(125, &["lower_bounds"], FIRST_MAP),
    WantedField::encoded(128, &["upper_bounds"], 6),
    WantedField::encoded(110, &["null_value_counts"], 7),
    WantedField::encoded(137, &["nan_value_counts"], 8),
];
const DATA_FILE: WantedField = WantedField::record(2, &["data_file"], FILE_FIELDS);
const WANTED: &[WantedField] = &[WantedField::value(0, &["status"], 0), DATA_FILE];

impl Manifest<'_> {
    pub fn for_each_bounds(&self, ids: &[i32], mut visit: impl FnMut(FileBounds) -> Result<()>) -> Result<()> {
        let schema = &self.container.schema;
        let plan = ReadPlan::shared(schema, WANTED).context("it is not a manifest")?;
        let file = schema.fields().and_then(|fields| DATA_FILE.find(fields)?.kind.fields());
        let decoder = |wanted: &WantedField| {
            let array = Array::of(file.and_then(|fields| wanted.find(fields))).ok()?;
            let pair = array.item().fields().filter(|fields| fields.len() == 2);
            let plan = pair.and_then(|_| ReadPlan::every_field(array.item()).ok())?;
            Some((array, plan))
        };
        let decoders = Vec::from_iter(FILE_FIELDS[FIRST_MAP - 1..].iter().map(decoder));
        self.container.for_each(&plan, |row: &[Value; 9]| {
            if row[0].number() == Some(DELETED) {
                return Ok(());
            }
            let maps: [Vec<[Value; 2]>; 4] = std::array::from_fn(|index| {
                let decode =
                    |(array, plan): &(Array, _)| Array::decode(array.items(row[FIRST_MAP + index])?, plan).ok();
                decoders[index].as_ref().and_then(decode).unwrap_or_default()
            });
            let records = row[3].number().unwrap_or(0);
            let column = |id: &i32| {
                let [lower, upper, nulls, nans] = maps.each_ref().map(|pairs| {
                    pairs.iter().find(|[key, _]| key.number() == Some((*id).into())).map_or(Value::Null, |it| it[1])
                });
                let without_value = nulls.number().unwrap_or(0).saturating_add(nans.number().unwrap_or(0));
                match (lower.bytes(), upper.bytes()) {
                    _ if without_value == records => ColumnBounds::NoValues,
                    (Some(lower), Some(upper)) => ColumnBounds::Recorded([lower, upper]),
                    _ => ColumnBounds::Missing,
                }
            };
            visit(FileBounds {
                path: row[1].text().context("an entry has no valid file_path")?,
                partition: row[2].bytes().unwrap_or_default(),
                records,
                bytes: row[4].number().unwrap_or(0).max(0),
                columns: ids.iter().map(column).collect(),
            })
        })
    }
}
