//! A field that holds an array, which may be optional.

use anyhow::{Context, Result, ensure};

use super::cursor::Cursor;
use super::schema::Field;
use super::{Plan, Type, Value};

pub struct Array {
    item: Type,
    /// The first byte of a value that is not null, if the field is a union.
    tag: Option<u8>,
}

impl Array {
    /// A field that the file does not have is always null.
    pub fn of(field: Option<&Field>) -> Result<Array> {
        let Some(field) = field else { return Ok(Array { item: Type::Null, tag: None }) };
        let array = match &field.kind {
            Type::Array(item) => Some((item, None)),
            Type::Union(branches) => match &branches[..] {
                [Type::Array(item), Type::Null] => Some((item, Some(0))),
                [Type::Null, Type::Array(item)] => Some((item, Some(2))),
                _ => None,
            },
            _ => None,
        };
        let (item, tag) = array.with_context(|| format!("its field {} is not an array", field.name))?;
        Ok(Array { item: Type::clone(item), tag })
    }

    pub fn item(&self) -> &Type {
        &self.item
    }

    /// The array within a value that was read as [encoded](super::Want::encoded). `None` for a null.
    pub fn items<'a>(&self, value: Value<'a>) -> Option<&'a [u8]> {
        match self.tag {
            Some(tag) => value.bytes()?.strip_prefix(&[tag]),
            None => value.bytes(),
        }
    }

    /// What `plan` reads from each of those items.
    pub fn decode<'a, const SLOTS: usize>(items: &'a [u8], plan: &Plan) -> Result<Vec<[Value<'a>; SLOTS]>> {
        let (mut cursor, mut rows) = (Cursor(items), Vec::new());
        loop {
            let count = cursor.long()?;
            match count {
                0 => return Ok(rows),
                ..0 => _ = cursor.long()?,
                _ => {}
            }
            ensure!(count.unsigned_abs() <= cursor.0.len() as u64, "it is damaged: an array claims {count} items");
            for _ in 0..count.unsigned_abs() {
                let mut row = [Value::Null; SLOTS];
                cursor.0 = plan.read(cursor.0, &mut row)?;
                rows.push(row);
            }
        }
    }
}
