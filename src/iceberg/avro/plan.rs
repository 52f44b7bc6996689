//! Compiles a file's schema and the wanted fields into the steps that read one record.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::cursor::{Cursor, DecodeError};
use super::schema::{Field, Type};

/// How many plans [`ReadPlan::shared`] keeps: two for each table in a default worker's slots.
const RECENT_PLANS: usize = 64;

/// A field to read. It is found by its id, or failing that by any of its names.
#[derive(Clone, Copy)]
pub struct WantedField {
    id: i64,
    names: &'static [&'static str],
    decoding: Decoding,
}

#[derive(Clone, Copy)]
enum Decoding {
    Value(usize),
    Encoded(usize),
    Record(&'static [WantedField]),
}

impl WantedField {
    /// A primitive field, read into `slot` of the row.
    pub const fn value(id: i64, names: &'static [&'static str], slot: usize) -> WantedField {
        WantedField { id, names, decoding: Decoding::Value(slot) }
    }

    /// Any field, left undecoded in `slot` of the row.
    pub const fn encoded(id: i64, names: &'static [&'static str], slot: usize) -> WantedField {
        WantedField { id, names, decoding: Decoding::Encoded(slot) }
    }

    pub const fn record(id: i64, names: &'static [&'static str], fields: &'static [WantedField]) -> WantedField {
        WantedField { id, names, decoding: Decoding::Record(fields) }
    }

    pub fn find<'a>(&self, fields: &'a [Field]) -> Option<&'a Field> {
        let by_id = fields.iter().find(|field| field.id == Some(self.id));
        by_id.or_else(|| fields.iter().find(|field| self.names.contains(&field.name.as_str())))
    }
}

/// A decoded primitive. `Null` also stands for a field that the file does not have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Number(i64),
    Float(f64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn number(self) -> Option<i64> {
        if let Value::Number(number) = self { Some(number) } else { None }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Value::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        std::str::from_utf8(self.bytes()?).ok()
    }
}

/// One step in reading a record. Each skip consumes at least one byte, so no count in a file can make reading slow.
#[derive(Debug)]
enum Step {
    SkipNumbers(u64),
    SkipFixed(usize),
    SkipBytes,
    SkipBlocks(Vec<Step>),
    Union(Vec<Vec<Step>>),
    Boolean(usize),
    Number(usize),
    Float(usize),
    Double(usize),
    Bytes(usize),
    Fixed(usize, usize),
    Encoded(usize, Vec<Step>),
}

#[derive(Debug)]
pub struct ReadPlan {
    steps: Vec<Step>,
}

impl ReadPlan {
    pub fn new(record: &Type, wants: &[WantedField]) -> Result<ReadPlan> {
        let mut steps = Vec::new();
        read_record(record, &mut steps, &|fields, index| {
            let field = &fields[index];
            let want = wants.iter().find(|want| want.find(fields).is_some_and(|found| std::ptr::eq(found, field)));
            let mut steps = Vec::new();
            match want.map(|want| &want.decoding) {
                None => skip(&field.kind, &mut steps),
                Some(Decoding::Value(slot)) => steps = read_value(&field.kind, *slot).context(field.name.clone())?,
                Some(Decoding::Encoded(slot)) => steps.push(Step::Encoded(*slot, skipping(&field.kind))),
                Some(Decoding::Record(wants)) => {
                    steps = ReadPlan::new(&field.kind, wants).context(field.name.clone())?.steps
                }
            }
            Ok(steps)
        })?;
        Ok(ReadPlan { steps })
    }

    /// Like [`ReadPlan::new`], but reuses a recent plan, since making one takes as long as reading a small manifest.
    /// [`Type::parse`] returns the same fields for the same text, so a schema is known by their address.
    pub fn shared(record: &Type, wants: &'static [WantedField]) -> Result<Arc<ReadPlan>> {
        type Recent = (Arc<[Field]>, &'static [WantedField], Arc<ReadPlan>);
        static RECENT: Mutex<VecDeque<Recent>> = Mutex::new(VecDeque::new());
        let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        let Type::Record(fields) = record else { return ReadPlan::new(record, wants).map(Arc::new) };
        if let Some(known) = recent().iter().find(|it| Arc::ptr_eq(&it.0, fields) && std::ptr::eq(it.1, wants)) {
            return Ok(known.2.clone());
        }
        let (plan, mut recent) = (Arc::new(ReadPlan::new(record, wants)?), recent());
        recent.truncate(RECENT_PLANS - 1);
        recent.push_front((fields.clone(), wants, plan.clone()));
        Ok(plan)
    }

    /// Reads each field of a flat record into the slot of its position.
    pub fn every_field(record: &Type) -> Result<ReadPlan> {
        let mut steps = Vec::new();
        read_record(record, &mut steps, &|fields, index| read_value(&fields[index].kind, index))?;
        Ok(ReadPlan { steps })
    }

    /// Reads a lone primitive into the first slot.
    pub fn primitive(kind: &Type) -> Result<ReadPlan> {
        Ok(ReadPlan { steps: read_value(kind, 0)? })
    }

    /// Reads one record from the start of `bytes`, and returns the rest. Slots of null fields are left alone.
    #[inline]
    pub fn read<'a>(&self, bytes: &'a [u8], row: &mut [Value<'a>]) -> Result<&'a [u8], DecodeError> {
        run(&self.steps, Cursor(bytes), row).map(|cursor| cursor.0)
    }
}

type FieldSteps<'a> = dyn Fn(&[Field], usize) -> Result<Vec<Step>> + 'a;

fn read_record(kind: &Type, steps: &mut Vec<Step>, field_steps: &FieldSteps) -> Result<()> {
    match kind {
        Type::Null => {}
        Type::Record(fields) => {
            for index in 0..fields.len() {
                field_steps(fields, index)?.into_iter().for_each(|step| push(steps, step));
            }
        }
        Type::Union(branches) if branches.iter().filter(|branch| !matches!(branch, Type::Null)).count() == 1 => {
            let branch = |kind| {
                let mut steps = Vec::new();
                read_record(kind, &mut steps, field_steps).map(|()| steps)
            };
            steps.push(Step::Union(branches.iter().map(branch).collect::<Result<_>>()?));
        }
        _ => bail!("it is not a record"),
    }
    Ok(())
}

fn read_value(kind: &Type, slot: usize) -> Result<Vec<Step>> {
    Ok(vec![match kind {
        Type::Null => return Ok(Vec::new()),
        Type::Boolean => Step::Boolean(slot),
        Type::Number => Step::Number(slot),
        Type::Float => Step::Float(slot),
        Type::Double => Step::Double(slot),
        Type::Bytes => Step::Bytes(slot),
        Type::Fixed(length) => Step::Fixed(slot, *length),
        Type::Union(branches) => {
            Step::Union(branches.iter().map(|kind| read_value(kind, slot)).collect::<Result<_>>()?)
        }
        Type::Record(_) | Type::Array(_) | Type::Map(_) => bail!("it is not a primitive value"),
    }])
}

fn skipping(kind: &Type) -> Vec<Step> {
    let mut steps = Vec::new();
    skip(kind, &mut steps);
    steps
}

fn skip(kind: &Type, steps: &mut Vec<Step>) {
    let step = match kind {
        Type::Null | Type::Fixed(0) => return,
        Type::Record(fields) => return fields.iter().for_each(|field| skip(&field.kind, steps)),
        Type::Boolean => Step::SkipFixed(1),
        Type::Number => Step::SkipNumbers(1),
        Type::Float => Step::SkipFixed(4),
        Type::Double => Step::SkipFixed(8),
        Type::Bytes => Step::SkipBytes,
        Type::Fixed(length) => Step::SkipFixed(*length),
        Type::Array(item) => Step::SkipBlocks(skipping(item)),
        Type::Map(value) => Step::SkipBlocks(std::iter::once(Step::SkipBytes).chain(skipping(value)).collect()),
        Type::Union(branches) => Step::Union(branches.iter().map(skipping).collect()),
    };
    push(steps, step);
}

fn push(steps: &mut Vec<Step>, step: Step) {
    match (steps.last_mut(), step) {
        (Some(Step::SkipNumbers(count)), Step::SkipNumbers(more)) => *count += more,
        (_, step) => steps.push(step),
    }
}

/// Runs the steps on one record. The cursor is passed by value so that it stays in registers.
fn run<'a>(steps: &[Step], mut cursor: Cursor<'a>, row: &mut [Value<'a>]) -> Result<Cursor<'a>, DecodeError> {
    for step in steps {
        match step {
            Step::SkipNumbers(count) => cursor.skip_numbers(*count)?,
            Step::SkipFixed(length) => _ = cursor.take(*length)?,
            Step::SkipBytes => _ = cursor.bytes()?,
            Step::SkipBlocks(item) => cursor = skip_blocks(item, cursor)?,
            Step::Union(branches) => {
                let branch = usize::try_from(cursor.long()?).ok().and_then(|index| branches.get(index));
                match branch.ok_or(DecodeError::NoSuchBranch)?.as_slice() {
                    [] => {}
                    [Step::SkipBlocks(item)] => cursor = skip_blocks(item, cursor)?,
                    branch => cursor = run(branch, cursor, row)?,
                }
            }
            Step::Boolean(slot) => row[*slot] = Value::Boolean(cursor.array()? != [0]),
            Step::Number(slot) => row[*slot] = Value::Number(cursor.long()?),
            Step::Float(slot) => row[*slot] = Value::Float(f32::from_le_bytes(cursor.array()?).into()),
            Step::Double(slot) => row[*slot] = Value::Float(f64::from_le_bytes(cursor.array()?)),
            Step::Bytes(slot) => row[*slot] = Value::Bytes(cursor.bytes()?),
            Step::Fixed(slot, length) => row[*slot] = Value::Bytes(cursor.take(*length)?),
            Step::Encoded(slot, steps) => {
                let after = run(steps, cursor, row)?;
                row[*slot] = Value::Bytes(cursor.take(cursor.0.len() - after.0.len())?);
            }
        }
    }
    Ok(cursor)
}

#[inline]
fn skip_blocks<'a>(item: &[Step], mut cursor: Cursor<'a>) -> Result<Cursor<'a>, DecodeError> {
    loop {
        match (cursor.long()?, item) {
            (0, _) => return Ok(cursor),
            // A negative count is followed by the block's length in bytes.
            (..0, _) => _ = cursor.bytes()?,
            (_, []) => {}
            (count, [Step::SkipNumbers(each)]) => cursor.skip_numbers((count as u64).saturating_mul(*each))?,
            (count, [Step::SkipNumbers(1), Step::SkipBytes]) => cursor.skip_keyed_bytes(count as u64)?,
            (count, _) => {
                for _ in 0..count {
                    cursor = run(item, cursor, &mut [])?;
                }
            }
        }
    }
}
