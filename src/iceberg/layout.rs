//! A table's schema, partition specs and sort order, with their types, for rewrites and clustering.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ::iceberg::spec::{NameMapping, NestedField, NestedFieldRef, PrimitiveType, Schema, SortOrder, Transform, Type};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::columns::{self, Column};
use super::metadata::{Metadata, PartitionSpec};
use super::partition::Specs;

pub struct Layout {
    pub format_version: i64,
    /// The current schema, as the metadata file holds it.
    pub schema_json: String,
    pub labels: Specs,
    /// The highest field id that the table has assigned.
    pub last_column_id: i32,
    /// The current schema first, then the others from the newest.
    schemas: Vec<Value>,
    specs: BTreeMap<i64, Result<Arc<Spec>, String>>,
    sort_order: Option<Value>,
    name_mapping: Option<String>,
}

pub struct Spec {
    pub id: i32,
    pub fields: Vec<SpecField>,
}

pub struct SpecField {
    pub id: i32,
    pub name: String,
    pub source_id: i32,
    pub transform: Transform,
    /// The type of its values.
    pub kind: PrimitiveType,
}

impl Layout {
    /// Parses the layout. An unsupported type or transform is an error only for the work that needs it.
    pub fn of(metadata: &Metadata) -> Result<Layout> {
        let parse = |texts: &[Box<serde_json::value::RawValue>]| -> Result<Vec<Value>> {
            texts.iter().rev().map(|text| Ok(serde_json::from_str(text.get())?)).collect()
        };
        let mut schemas = parse(&metadata.schemas)?;
        let is_current = |schema: &Value| super::columns::is_current(schema, metadata);
        let current = schemas.iter().position(is_current).context("its metadata has no current schema")?;
        schemas[..=current].rotate_right(1);
        let mut orders = parse(&metadata.sort_orders)?.into_iter();
        let mut layout = Layout {
            format_version: metadata.format_version,
            schema_json: schemas[0].to_string(),
            labels: Specs::of(metadata),
            last_column_id: schemas.iter().map(highest_id).chain(metadata.last_column_id).max().unwrap_or(0),
            schemas,
            specs: BTreeMap::new(),
            sort_order: orders.find(|order| order["order-id"].as_i64() == metadata.default_sort_order_id),
            name_mapping: metadata.properties.get("schema.name-mapping.default").map(str::to_owned),
        };
        for spec in &metadata.partition_specs {
            let typed = layout.typed(spec).map(Arc::new).map_err(|error| format!("{error:#}"));
            layout.specs.insert(spec.spec_id, typed);
        }
        Ok(layout)
    }

    pub fn schema_id(&self) -> Option<i64> {
        self.schemas[0]["schema-id"].as_i64()
    }

    /// Returns the current schema. Fails if one of its types cannot be rewritten.
    pub fn schema(&self) -> Result<Schema> {
        check_types(&self.schemas[0], "")?;
        let fields = serde_json::from_value::<Vec<NestedFieldRef>>(self.schemas[0]["fields"].clone());
        Ok(Schema::builder().with_fields(fields.context("its schema is not valid")?).build()?)
    }

    /// Returns the columns of each schema: the current one first, then the others from the newest.
    pub fn columns(&self) -> impl Iterator<Item = Vec<Column>> {
        self.schemas.iter().map(columns::of_schema)
    }

    /// Whether the current schema has this field outside a list or a map.
    pub fn has_field(&self, id: i32) -> bool {
        pruned(&self.schemas[0], id).is_some()
    }

    pub fn spec(&self, id: i32) -> Result<Arc<Spec>> {
        let spec = self.specs.get(&id.into()).with_context(|| format!("its metadata has no partition spec {id}"))?;
        spec.clone().map_err(anyhow::Error::msg)
    }

    /// Returns the specs whose types and transforms are all supported.
    pub fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        self.specs.values().flatten()
    }

    /// Returns the default sort order, or `None` for an unsorted table.
    pub fn sort_order(&self) -> Result<Option<SortOrder>> {
        let Some(json) = &self.sort_order else { return Ok(None) };
        for field in json["fields"].as_array().into_iter().flatten() {
            transform(field["transform"].as_str().unwrap_or_default())?;
        }
        let order: SortOrder = serde_json::from_value(json.clone()).context("its sort order is not valid")?;
        Ok((!order.fields.is_empty()).then_some(order))
    }

    pub fn name_mapping(&self) -> Result<Option<NameMapping>> {
        let mapping = self.name_mapping.as_deref().map(serde_json::from_str).transpose();
        mapping.context("schema.name-mapping.default is not valid")
    }

    /// Returns the top-level column that holds the field `id`, pruned to that field. The field may have been dropped.
    pub fn column_with_only(&self, id: i32) -> Result<NestedFieldRef> {
        let column = self.schemas.iter().find_map(|schema| pruned(schema, id));
        let column = column.with_context(|| format!("no schema has the field {id} outside a list or a map"))?;
        check_types(&json!({"type": "struct", "fields": [column]}), "")?;
        Ok(Arc::new(serde_json::from_value::<NestedField>(column)?))
    }

    fn typed(&self, spec: &PartitionSpec) -> Result<Spec> {
        let fields = spec.fields.iter().zip(1000..).map(|(field, implied_id)| {
            let transform = transform(&field.transform)?;
            let source_id = i32::try_from(field.source_id.context("a partition field has several sources")?)?;
            let kind = match self.column_with_only(source_id).map(|column| leaf(&column).field_type.clone()) {
                Ok(source) => transform.result_type(&source)?,
                Err(_) if transform == Transform::Void => Type::Primitive(PrimitiveType::Int),
                Err(error) => return Err(error),
            };
            let Type::Primitive(kind) = kind else { bail!("the partition field {} is not a primitive", field.name) };
            let id = field.field_id.unwrap_or(implied_id).try_into()?;
            Ok(SpecField { id, name: field.name.clone(), source_id, transform, kind })
        });
        Ok(Spec { id: spec.spec_id.try_into()?, fields: fields.collect::<Result<_>>()? })
    }
}

impl Spec {
    /// Whether the spec has no partition field in effect. Its equality deletes then apply in every partition.
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// Maps each identity partition's source column, which a data file need not hold, to its position in the tuple.
    pub fn identities(&self) -> HashMap<i32, usize> {
        let identities = self.fields.iter().enumerate().filter(|(_, field)| field.transform == Transform::Identity);
        identities.map(|(position, field)| (field.source_id, position)).collect()
    }
}

/// Returns the innermost field of a column that [`Layout::column_with_only`] returned.
pub fn leaf(column: &NestedField) -> &NestedField {
    match &*column.field_type {
        Type::Struct(inner) if inner.fields().len() == 1 => leaf(&inner.fields()[0]),
        _ => column,
    }
}

fn pruned(parent: &Value, id: i32) -> Option<Value> {
    parent["fields"].as_array()?.iter().find_map(|field| {
        let mut kept = field.clone();
        if field["id"] != id {
            kept["type"]["fields"] = json!([pruned(&field["type"], id)?]);
        }
        // Rows written since the field was dropped have no value for it.
        kept["required"] = false.into();
        Some(kept)
    })
}

fn highest_id(kind: &Value) -> i32 {
    let own = ["id", "element-id", "key-id", "value-id"].into_iter().filter_map(|key| kind[key].as_i64());
    let inner = ["type", "element", "key", "value"].into_iter().filter_map(|key| kind.get(key));
    let inner = inner.chain(kind["fields"].as_array().into_iter().flatten()).map(highest_id);
    own.filter_map(|id| id.try_into().ok()).chain(inner).max().unwrap_or(0)
}

fn transform(name: &str) -> Result<Transform> {
    let known = name.parse().ok().filter(|transform| *transform != Transform::Unknown);
    known.with_context(|| format!("it uses the transform {name}, which icepatrol cannot rewrite"))
}

fn check_types(kind: &Value, column: &str) -> Result<()> {
    match kind["type"].as_str() {
        Some("struct") => kind["fields"].as_array().into_iter().flatten().try_for_each(|field| {
            let name = field["name"].as_str().unwrap_or_default();
            check_types(&field["type"], &if column.is_empty() { name.to_owned() } else { format!("{column}.{name}") })
        }),
        Some("list") => check_types(&kind["element"], column),
        Some("map") => check_types(&kind["key"], column).and_then(|()| check_types(&kind["value"], column)),
        _ => {
            let is_known = serde_json::from_value::<PrimitiveType>(kind.clone()).is_ok();
            let name = kind.as_str().map_or_else(|| kind.to_string(), str::to_owned);
            ensure!(is_known, "its column {column} has the type {name}, which icepatrol cannot rewrite");
            Ok(())
        }
    }
}
