//! A `replace` snapshot's summary.

use std::collections::{BTreeMap, HashSet};

use crate::iceberg::entry::Entry;
use crate::iceberg::manifest::Content;
use crate::iceberg::metadata::Properties;

pub type Counts = BTreeMap<&'static str, i64>;

/// Each total, with the counts that raise and lower it.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-data-files", "added-data-files", "deleted-data-files"),
    ("total-records", "added-records", "deleted-records"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    ("total-delete-files", "added-delete-files", "removed-delete-files"),
    ("total-position-deletes", "added-position-deletes", "removed-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"),
];

pub fn counts(added: &[&Entry], removed: &[&Entry]) -> Counts {
    let mut counts = Counts::new();
    let mut add = |name, more: i64| _ = counts.entry(name).and_modify(|n| *n = n.saturating_add(more)).or_insert(more);
    for file in added {
        add("added-data-files", 1);
        add("added-records", file.records);
        add("added-files-size", file.bytes());
    }
    for file in removed {
        let (files, records) = match file.content {
            Content::Data => ("deleted-data-files", "deleted-records"),
            Content::PositionDeletes if file.is_vector() => ("removed-dvs", "removed-position-deletes"),
            Content::PositionDeletes => ("removed-position-delete-files", "removed-position-deletes"),
            Content::EqualityDeletes => ("removed-equality-delete-files", "removed-equality-deletes"),
        };
        add(files, 1);
        add(records, file.records);
        add("removed-files-size", file.bytes());
        if file.content != Content::Data {
            add("removed-delete-files", 1);
        }
    }
    let partitions: HashSet<_> = removed.iter().map(|file| &file.partition).collect();
    add("changed-partition-count", partitions.len() as i64);
    counts
}

/// A total that the parent lacks, or has wrong enough to go below zero, is left out.
pub fn summary(parent: &Properties, counts: &Counts) -> BTreeMap<String, String> {
    let count = |name: &str| counts.get(name).copied().unwrap_or(0);
    let totals = TOTALS.iter().filter_map(|(total, up, down)| {
        let sum = parent.number(total)?.checked_add(count(up))?.checked_sub(count(down))?;
        (sum >= 0).then_some((*total, sum))
    });
    let numbers = counts.clone().into_iter().chain(totals).map(|(name, number)| (name, number.to_string()));
    let words = [("operation", "replace"), ("engine-name", "icepatrol"), ("engine-version", env!("CARGO_PKG_VERSION"))];
    let all = words.into_iter().map(|(name, word)| (name, word.to_owned())).chain(numbers);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}
