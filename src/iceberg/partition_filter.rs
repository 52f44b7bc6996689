//! A filter on partition values, in the SQL that Spark's `rewrite_data_files` takes for `where`.
//!
//! It names partition fields or their source columns. A condition on a source column selects each partition that may
//! hold a matching row. One on a partition field selects only among the specs that have that field.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ::iceberg::arrow::type_to_arrow_type;
use ::iceberg::spec::{Datum, PrimitiveType, Transform, Type};
use anyhow::{Context, Result, anyhow, bail, ensure};
use duckdb::arrow::array::{ArrayRef, FixedSizeBinaryArray, Int64Array, StringArray};
use duckdb::arrow::compute::kernels::numeric::add;
use duckdb::arrow::compute::{CastOptions, cast, cast_with_options};
use duckdb::arrow::datatypes::DataType;
use sqlparser::ast::{BinaryOperator as Operator, Expr, UnaryOperator, Value};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::columns;
use super::layout::{self, Layout, Spec, SpecField};
use super::transform;
use super::tuple::{Partition, first_value};

/// The filter as a condition on the tuples of each spec.
pub struct PartitionFilter(HashMap<i32, (Arc<Spec>, Condition)>);

enum Condition {
    /// Holds if none of its parts fails, and so always if it has none.
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// The value at a position of the tuple passes a test.
    Field(usize, Test<Datum>),
}

#[derive(Clone)]
enum Test<V> {
    IsNull(bool),
    /// Whether a value that is less than this one, equal to it or greater passes. As in SQL, a null never does.
    Compare(V, [bool; 3]),
}

/// What a name in a filter stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// The source column with this field id.
    Column(i32),
    /// The partition field of that name, in each spec that has one.
    Field,
}

impl PartitionFilter {
    pub fn parse(text: &str, layout: &Layout) -> Result<PartitionFilter> {
        let parsing = || {
            let mut parser = Parser::new(&GenericDialect).try_with_sql(text.trim().trim_end_matches(';'))?;
            _ = parser.parse_keyword(sqlparser::keywords::Keyword::WHERE);
            let expression = parser.parse_expr()?;
            parser.expect_token(&Token::EOF)?;
            let binder = Binder::of(layout)?;
            let bind = |spec: &Arc<Spec>| Ok((spec.id, (spec.clone(), binder.bind(&expression, false, spec)?)));
            layout.specs().map(bind).collect::<Result<_>>().map(PartitionFilter)
        };
        parsing().context("its filter is not valid")
    }

    pub fn matches(&self, partition: &Partition) -> bool {
        self.0.get(&partition.spec_id).is_some_and(|(spec, condition)| condition.holds(spec, partition))
    }
}

impl Condition {
    fn holds(&self, spec: &Spec, partition: &Partition) -> bool {
        match self {
            Condition::All(parts) => parts.iter().all(|part| part.holds(spec, partition)),
            Condition::Any(parts) => parts.iter().any(|part| part.holds(spec, partition)),
            Condition::Field(position, test) => match (test, partition.value(spec, *position).ok().flatten()) {
                (Test::IsNull(wanted), value) => value.is_none() == *wanted,
                (Test::Compare(other, passes), value) => {
                    value.and_then(|it| it.partial_cmp(other)).is_some_and(|order| passes[(order as i8 + 1) as usize])
                }
            },
        }
    }
}

struct Binder<'a> {
    layout: &'a Layout,
    names: Vec<(String, Subject)>,
}

impl<'a> Binder<'a> {
    fn of(layout: &'a Layout) -> Result<Binder<'a>> {
        let (current, mut names) = (layout.columns().next().unwrap_or_default(), BTreeSet::new());
        for field in layout.specs().flat_map(|spec| &spec.fields).filter(|it| it.transform != Transform::Void) {
            let source = current.iter().find(|column| column.id == field.source_id);
            names.extend(source.map(|column| (column.name(), Subject::Column(column.id))));
            if current.iter().all(|column| column.name() != field.name) {
                names.insert((field.name.clone(), Subject::Field));
            }
        }
        ensure!(!names.is_empty(), "the table is not partitioned");
        Ok(Binder { layout, names: names.into_iter().collect() })
    }

    /// Converts an expression, or its negation, to a condition on one spec's tuples.
    fn bind(&self, expression: &Expr, is_negated: bool, spec: &Spec) -> Result<Condition> {
        let join = |parts: Vec<Result<Condition>>, needs_all: bool| {
            let parts = parts.into_iter().collect::<Result<_>>()?;
            Ok(if needs_all { Condition::All(parts) } else { Condition::Any(parts) })
        };
        let compare = |name: &Expr, value: &Expr, passes: [bool; 3], is_negated: bool| {
            // In `day < today`, the word is more likely meant as a function.
            let is_word = matches!(value, Expr::Identifier(word) if word.quote_style.is_none());
            ensure!(!is_word || passes[0] == passes[2], "cannot use {value}: put a text in quotes");
            self.test(name, Test::Compare(text_of(value)?, passes.map(|passes| passes != is_negated)), spec)
        };
        match expression {
            Expr::Nested(inner) => self.bind(inner, is_negated, spec),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.bind(expr, !is_negated, spec),
            Expr::BinaryOp { op: joint @ (Operator::And | Operator::Or), .. } => {
                let (mut rest, mut parts) = (expression, Vec::new());
                while let Expr::BinaryOp { left, op, right } = rest
                    && op == joint
                {
                    parts.push(self.bind(right, is_negated, spec));
                    rest = left;
                }
                parts.push(self.bind(rest, is_negated, spec));
                join(parts, (*joint == Operator::And) != is_negated)
            }
            Expr::BinaryOp { left, op, right } => {
                let [less, equal, greater] = match op {
                    Operator::Eq => [false, true, false],
                    Operator::NotEq => [true, false, true],
                    Operator::Lt => [true, false, false],
                    Operator::LtEq => [true, true, false],
                    Operator::Gt => [false, false, true],
                    Operator::GtEq => [false, true, true],
                    _ => return Err(unsupported(expression)),
                };
                match name_of(left).is_none() && name_of(right).is_some() {
                    true => compare(right, left, [greater, equal, less], is_negated),
                    false => compare(left, right, [less, equal, greater], is_negated),
                }
            }
            Expr::InList { expr, list, negated } => {
                let is_negated = *negated != is_negated;
                join(
                    list.iter().map(|item| compare(expr, item, [false, true, false], is_negated)).collect(),
                    is_negated,
                )
            }
            Expr::Between { expr, negated, low, high } => {
                let is_negated = *negated != is_negated;
                let ends = [(low, [false, true, true]), (high, [true, true, false])];
                join(ends.map(|(end, passes)| compare(expr, end, passes, is_negated)).into(), !is_negated)
            }
            Expr::IsNull(name) => self.test(name, Test::IsNull(!is_negated), spec),
            Expr::IsNotNull(name) => self.test(name, Test::IsNull(is_negated), spec),
            _ => Err(unsupported(expression)),
        }
    }

    fn test(&self, name: &Expr, test: Test<String>, spec: &Spec) -> Result<Condition> {
        let typed = name_of(name).ok_or_else(|| unsupported(name))?;
        let Some((name, subject)) = columns::named(&self.names, &typed, |(name, _)| name.clone()) else {
            let names = || self.names.iter().map(|(name, _)| name.clone());
            let (all, hint) = (Vec::from_iter(names()).join(", "), columns::suggest(&typed, names()));
            bail!("{typed} is not a partition field or the source of one, which are {all}{hint}");
        };
        let on_fields = |spec: &Spec| -> Result<Vec<Condition>> {
            let mut conditions = Vec::new();
            for (position, field) in spec.fields.iter().enumerate().filter(|(_, it)| it.transform != Transform::Void) {
                let on_field = match *subject {
                    Subject::Field if field.name == *name => on_partition_field(field, &test),
                    Subject::Column(id) if id == field.source_id => self.on_source(field, &test),
                    _ => continue,
                };
                let on_field = on_field.with_context(|| format!("cannot compare {name}"))?;
                conditions.extend(on_field.map(|test| Condition::Field(position, test)));
            }
            Ok(conditions)
        };
        let conditions = on_fields(spec)?;
        if conditions.is_empty() {
            let found = self.layout.specs().map(|spec| on_fields(spec)).collect::<Result<Vec<_>>>()?;
            ensure!(found.iter().any(|it| !it.is_empty()), "its partitions cannot show where this holds of {name}");
        }
        Ok(if matches!(subject, Subject::Column(_)) { Condition::All(conditions) } else { Condition::Any(conditions) })
    }

    /// Returns the test that a partition passes if one of its rows may pass `test`, or `None` if any partition may.
    fn on_source(&self, field: &SpecField, test: &Test<String>) -> Result<Option<Test<Datum>>> {
        let Test::Compare(text, passes) = test else { return on_partition_field(field, test) };
        let value = parse_value(text, &layout::leaf(&*self.layout.column_with_only(field.source_id)?).field_type)?;
        let (value, passes) = match *passes {
            _ if field.transform == Transform::Identity => (value, *passes),
            [false, true, false] => (value, *passes),
            [less, equal, greater] if less != greater && field.transform.preserves_order() => {
                (if equal { value } else { neighbour(value, if less { -1 } else { 1 }) }, [less, true, greater])
            }
            _ => return Ok(None),
        };
        Ok(first_value(field, &transform::apply(field.transform, value)?)?.map(|value| Test::Compare(value, passes)))
    }
}

/// Reads a test's value as a partition's label spells it, such as `2024-01` for a month.
fn on_partition_field(field: &SpecField, test: &Test<String>) -> Result<Option<Test<Datum>>> {
    let (text, passes) = match test {
        Test::IsNull(wanted) => return Ok(Some(Test::IsNull(*wanted))),
        Test::Compare(text, passes) => (text, *passes),
    };
    let start = match (field.transform, &Vec::from_iter(text.split('-'))[..]) {
        (Transform::Year, [year]) => Some(format!("{year}-01-01")),
        (Transform::Month, [year, month]) => Some(format!("{year}-{month}-01")),
        (Transform::Hour, [year, month, day, hour]) => Some(format!("{year}-{month}-{day}T{hour}:00:00")),
        (Transform::Year | Transform::Month | Transform::Day | Transform::Hour, _) => Some(text.clone()),
        _ => None,
    };
    let value = match start {
        Some(start) => {
            let time = parse_value(&start, &Type::Primitive(PrimitiveType::Timestamp));
            let time = time.map_err(|_| anyhow!("'{text}' names no {}", field.transform))?;
            transform::apply(field.transform, time)?
        }
        None => parse_value(text, &Type::Primitive(field.kind.clone()))?,
    };
    Ok(first_value(field, &value)?.map(|value| Test::Compare(value, passes)))
}

/// Parses a value into an array of one. A time with no offset is in UTC.
fn parse_value(text: &str, kind: &Type) -> Result<ArrayRef> {
    let parsing = || -> Result<ArrayRef> {
        if *kind == Type::Primitive(PrimitiveType::Uuid) {
            let bytes = uuid::Uuid::try_parse(text)?.into_bytes();
            return Ok(Arc::new(FixedSizeBinaryArray::try_from_iter([bytes].into_iter())?));
        }
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        Ok(cast_with_options(&StringArray::from(vec![text]), &type_to_arrow_type(kind)?, &strict)?)
    };
    parsing().map_err(|_| anyhow!("'{text}' is not of the type {kind}"))
}

/// Returns the next whole number or time in a direction. Any other value is returned as it is.
fn neighbour(value: ArrayRef, step: i64) -> ArrayRef {
    let (kind, strict) = (value.data_type().clone(), CastOptions { safe: false, ..CastOptions::default() });
    let moved =
        || cast_with_options(&add(&cast(&value, &DataType::Int64)?, &Int64Array::new_scalar(step))?, &kind, &strict);
    (kind.is_integer() || kind.is_temporal()).then(moved).and_then(Result::ok).unwrap_or(value)
}

fn name_of(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => Some(Vec::from_iter(parts.iter().map(|it| it.value.as_str())).join(".")),
        _ => None,
    }
}

/// Returns a value's text. It may be in double quotes, as in Spark, or have none, as in a partition's label.
fn text_of(expression: &Expr) -> Result<String> {
    match expression {
        Expr::Value(literal) if literal.value == Value::Null => bail!("nothing equals NULL: write IS NULL"),
        Expr::Value(literal) => Ok(literal.value.clone().into_string().unwrap_or_else(|| literal.to_string())),
        Expr::TypedString(typed) => text_of(&Expr::Value(typed.value.clone())),
        Expr::Cast { expr, .. } | Expr::Nested(expr) if matches!(**expr, Expr::Value(_)) => text_of(expr),
        Expr::Identifier(word) => Ok(word.value.clone()),
        // A negative number, or a date with no quotes.
        Expr::UnaryOp { op: UnaryOperator::Minus, .. } | Expr::BinaryOp { op: Operator::Minus, .. } => {
            let text = expression.to_string().replace(" - ", "-");
            let is_plain = text.chars().all(|letter| letter.is_ascii_digit() || "-.".contains(letter));
            if is_plain { Ok(text) } else { Err(unsupported(expression)) }
        }
        _ => Err(unsupported(expression)),
    }
}

fn unsupported(expression: &Expr) -> anyhow::Error {
    let shown: String = expression.to_string().chars().take(100).collect();
    anyhow!("cannot use {shown}: compare a name with a value by =, !=, <, <=, >, >=, IN, BETWEEN or IS NULL")
}
