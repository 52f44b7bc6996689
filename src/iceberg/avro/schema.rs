//! An Avro schema, reduced to what decides the encoding, with Iceberg's field ids.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

/// The longest schema text.
const SCHEMA_LIMIT: usize = 1 << 20;
/// How deeply a schema's types may nest.
const DEPTH_LIMIT: usize = 32;
/// How many types a schema may hold once its named types are written out.
const TYPE_LIMIT: usize = 20_000;

/// Recent schemas by their text. Most manifests share one, and parsing it takes longer than reading a small manifest.
static PARSED: Mutex<BTreeMap<Box<[u8]>, Type>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug)]
pub enum Type {
    Null,
    Boolean,
    /// `int`, `long` or an enum.
    Number,
    Float,
    Double,
    /// `bytes` or `string`.
    Bytes,
    Fixed(usize),
    Record(Arc<[Field]>),
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Arc<[Type]>),
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub id: Option<i64>,
    pub kind: Type,
}

impl Type {
    pub fn parse(text: &[u8]) -> Result<Type> {
        ensure!(text.len() <= SCHEMA_LIMIT, "it is longer than the limit of {} MiB", SCHEMA_LIMIT >> 20);
        let parsed = || PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kind) = parsed().get(text) {
            return Ok(kind.clone());
        }
        let kind = Parser::default().parse(&serde_json::from_slice(text)?)?;
        kind.check_size(0, &mut 0)?;
        let mut parsed = parsed();
        if parsed.keys().map(|text| text.len()).sum::<usize>() > SCHEMA_LIMIT {
            parsed.clear();
        }
        parsed.insert(text.into(), kind.clone());
        Ok(kind)
    }

    /// Returns a record's fields, also where a writer made the record optional.
    pub fn fields(&self) -> Option<&Arc<[Field]>> {
        match self {
            Type::Record(fields) => Some(fields),
            Type::Union(branches) => branches.iter().find_map(Type::fields),
            _ => None,
        }
    }

    /// Checks the limits with named types written out, since they let a short text describe a huge or deep schema.
    fn check_size(&self, depth: usize, types: &mut usize) -> Result<()> {
        *types += 1;
        ensure!(depth <= DEPTH_LIMIT, "it nests deeper than the limit of {DEPTH_LIMIT}");
        ensure!(*types <= TYPE_LIMIT, "it has more than the limit of {TYPE_LIMIT} types");
        match self {
            Type::Record(fields) => fields.iter().try_for_each(|field| field.kind.check_size(depth + 1, types)),
            Type::Union(branches) => branches.iter().try_for_each(|branch| branch.check_size(depth + 1, types)),
            Type::Array(item) | Type::Map(item) => item.check_size(depth + 1, types),
            _ => Ok(()),
        }
    }
}

/// A schema parser. It knows a name only once its type is complete, which refuses recursive types. Iceberg has none.
#[derive(Default)]
struct Parser {
    named: HashMap<String, Type>,
}

impl Parser {
    fn parse(&mut self, json: &Json) -> Result<Type> {
        let kind = match json {
            Json::String(name) => return self.by_name(name),
            Json::Array(branches) => {
                return Ok(Type::Union(branches.iter().map(|branch| self.parse(branch)).collect::<Result<_>>()?));
            }
            Json::Object(object) => object.get("type").context("a type has no \"type\"")?,
            other => bail!("{other} is not a type"),
        };
        let parsed = match kind.as_str() {
            Some("array") => return Ok(Type::Array(self.parse(&json["items"])?.into())),
            Some("map") => return Ok(Type::Map(self.parse(&json["values"])?.into())),
            Some("enum") => Type::Number,
            Some("fixed") => Type::Fixed(json["size"].as_u64().context("a fixed type has no size")?.try_into()?),
            Some("record") => {
                let fields = json["fields"].as_array().context("a record has no fields")?;
                Type::Record(fields.iter().map(|field| self.field(field)).collect::<Result<_>>()?)
            }
            _ => return self.parse(kind),
        };
        if let Some(name) = json["name"].as_str() {
            if let Some(namespace) = json["namespace"].as_str() {
                self.named.insert(format!("{namespace}.{name}"), parsed.clone());
            }
            self.named.insert(short(name).to_owned(), parsed.clone());
        }
        Ok(parsed)
    }

    fn field(&mut self, json: &Json) -> Result<Field> {
        let name = json["name"].as_str().context("a field has no name")?.to_owned();
        Ok(Field { name, id: json["field-id"].as_i64(), kind: self.parse(&json["type"])? })
    }

    fn by_name(&self, name: &str) -> Result<Type> {
        Ok(match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => Type::Number,
            "float" => Type::Float,
            "double" => Type::Double,
            "bytes" | "string" => Type::Bytes,
            _ => {
                let named = self.named.get(name).or_else(|| self.named.get(short(name)));
                let named = named.with_context(|| format!("the type {name} is unknown or recursive"))?;
                // Checked at each use, so that a chain of names cannot build a type too deep even to drop.
                named.check_size(0, &mut 0)?;
                named.clone()
            }
        })
    }
}

fn short(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, short)| short)
}
