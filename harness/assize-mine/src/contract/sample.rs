//! Makes ordinary, valid values for a schema.

use std::sync::LazyLock;

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

use super::{Definitions, MAP_KEY, Rule, Schema, Type, nouns};
use crate::input;

/// The length of vectors, wherever we are free to choose.
pub const DIMENSION: usize = 4;
/// No text or list that we build is longer, whatever limit a spec states.
pub const MAX_SIZE: usize = 20_000;
/// About the most bytes of JSON in one value, however its lists nest.
pub const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 8;
/// Far from the ids of anything that a server already holds.
pub const SPARE_ID: u64 = 900_000;
/// The ids that mining gives to what it creates.
pub const OWN_IDS: std::ops::Range<u64> = SPARE_ID..SPARE_ID + 2000;

/// A value with only what is required.
pub fn least(definitions: &Definitions, schema: &Schema, name: &str) -> Value {
    Sampler { definitions, optional_depth: 0, left: MAX_SIZE, bytes_left: MAX_BYTES }.value(schema, name, 0)
}

/// A value whose own optional fields are set too.
pub fn full(definitions: &Definitions, schema: &Schema, name: &str) -> Value {
    Sampler { definitions, optional_depth: 1, left: MAX_SIZE, bytes_left: MAX_BYTES }.value(schema, name, 0)
}

/// A valid scalar other than `value`.
pub fn another(definitions: &Definitions, schema: &Schema, value: &Value) -> Option<Value> {
    let shape = definitions.main_shape(schema);
    let mut choices: Vec<Value> = allowed(&shape).to_vec();
    match value {
        Value::Bool(flag) => choices.push(json!(!flag)),
        Value::Number(number) => {
            choices.extend([1.0, -1.0].map(|step| self::number(number.as_f64().unwrap_or(0.0) + step)))
        }
        Value::String(_) => {
            choices.extend([format!("{}b", input::variable("name")), "b".repeat(3), "b".into()].map(Value::from))
        }
        _ => {}
    }
    choices.into_iter().find(|other| other != value && !other.is_null() && definitions.admits(schema, other))
}

/// A whole number as an integer, which is how a server expects to read one.
pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e15 { json!(value as i64) } else { json!(value) }
}

/// Text of exactly this length, which starts with a unique name if that fits.
pub fn text(length: usize) -> Value {
    let named = length.checked_sub(input::TYPICAL_NAME.len()).map(|rest| input::variable("name") + &"a".repeat(rest));
    named.unwrap_or_else(|| "a".repeat(length)).into()
}

pub fn vector(length: usize) -> Value {
    (0..length).map(|index| json!(0.125 * (index % 7 + 1) as f64)).collect()
}

/// A day that lies ahead, unless the field is about the past. The end of a period comes after its start.
fn date(name: &str) -> jiff::civil::Date {
    let years = match () {
        () if input::has_word(name, &["created", "updated", "since", "after", "birth", "born", "birthday"]) => -2,
        () if input::has_word(name, &["end", "ends", "to", "until", "before", "out"]) => 3,
        () => 2,
    };
    jiff::civil::date(jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).year() + years, 1, 15)
}

/// Replaces the hosts in an example with the server's own address, so that no probe makes the server call out.
pub fn with_own_address(example: &Value) -> Value {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[a-zA-Z][a-zA-Z0-9+.-]*://[^/\s"']*"#).expect("a valid regex"));
    input::map_text(example, &|text| ADDRESS.replace_all(text, input::variable("base")).into())
}

/// Whether a field of this name usually has to be unique.
pub fn identifies(name: &str) -> bool {
    let unique = ["name", "key", "slug", "username", "login", "email", "sku", "code", "title"];
    nouns::is_id(name) || input::words(name).last().is_some_and(|word| unique.contains(&word.as_str()))
}

/// Whether a field of this name sets the length of vectors.
pub fn is_dimension(name: &str) -> bool {
    input::has_word(name, &["dimension", "dimensions", "dim"]) || input::is_named(name, &["vectorsize"])
}

/// `size` is a dimension in some APIs, and the size of a page or a file in others.
pub fn may_be_dimension(name: &str) -> bool {
    is_dimension(name) || input::is_named(name, &["size"])
}

pub fn is_vector(definitions: &Definitions, shape: &Schema, name: &str) -> bool {
    input::has_word(name, &["vector", "vectors", "embedding", "embeddings", "vec", "values", "query"])
        && shape.items.as_ref().is_some_and(|items| definitions.main_shape(items).main_type() == Some(Type::Number))
}

fn allowed(shape: &Schema) -> &[Value] {
    let values = shape.rules.iter().find_map(|rule| if let Rule::Enum(values) = rule { Some(values) } else { None });
    values.map_or(&[], Vec::as_slice)
}

struct Sampler<'a> {
    definitions: &'a Definitions,
    optional_depth: usize,
    /// Bounds the work on schemas that require themselves.
    left: usize,
    bytes_left: usize,
}

impl Sampler<'_> {
    fn value(&mut self, schema: &Schema, name: &str, depth: usize) -> Value {
        if depth > MAX_DEPTH || self.left == 0 || self.bytes_left == 0 {
            return Value::Null;
        }
        self.left -= 1;
        let shapes = self.definitions.shapes(schema);
        let mut first = None;
        for shape in shapes.iter().filter(|shape| shape.types != [Type::Null]).take(4) {
            let value = self.of_shape(shape, name, depth);
            if self.definitions.shape_admits(shape, &value) {
                return value;
            }
            first.get_or_insert(value);
        }
        first.unwrap_or_default()
    }

    fn of_shape(&mut self, shape: &Schema, name: &str, depth: usize) -> Value {
        let made = match shape.main_type() {
            Some(Type::Object) => return self.object(shape, depth),
            Some(Type::Array) => return self.array(shape, name, depth),
            Some(Type::Boolean) => vec![json!(false)],
            Some(Type::Integer | Type::Number) => numbers(shape, name),
            _ => texts(shape, name),
        };
        let stated = shape.default.iter().chain(&shape.examples).chain(allowed(shape)).map(with_own_address);
        // An example's date has often passed.
        let is_date = shape.rules.iter().any(|rule| matches!(rule, Rule::Format(it) if it.starts_with("date")));
        let ours_first = identifies(name) || is_dimension(name) || is_date;
        let choices: Vec<Value> = if ours_first {
            made.iter().take(1).cloned().chain(stated).chain(made.iter().skip(1).cloned()).collect()
        } else {
            stated.chain(made).collect()
        };
        let fits = |value: &&Value| !value.is_null() && self.definitions.shape_admits(shape, value);
        let value = choices.iter().find(fits).or(choices.first()).cloned().unwrap_or_default();
        self.spend(&value, 1);
        value
    }

    /// Takes up to `wanted` copies of a value out of the budget, and gives their number.
    fn spend(&mut self, value: &Value, wanted: usize) -> usize {
        let copies = wanted.min(self.bytes_left / bytes(value));
        self.bytes_left = if copies < wanted { 0 } else { self.bytes_left - copies * bytes(value) };
        copies
    }

    fn object(&mut self, shape: &Schema, depth: usize) -> Value {
        let anything = Schema::default();
        let optional = if depth < self.optional_depth { shape.properties.keys().collect() } else { Vec::new() };
        let names: Vec<&String> = shape.required.iter().chain(optional).collect();
        let mut object = Map::new();
        for name in names {
            // A sparse vector has as many values as indices.
            let hint = if name == "values" && shape.properties.contains_key("indices") { "" } else { name };
            object.insert(name.clone(), self.value(shape.properties.get(name).unwrap_or(&anything), hint, depth + 1));
        }
        if shape.properties.is_empty()
            && depth == 0
            && let Some(values) = shape.values.as_ref()
        {
            object.insert(MAP_KEY.into(), self.value(values, "", depth + 1));
        }
        object.into()
    }

    fn array(&mut self, shape: &Schema, name: &str, depth: usize) -> Value {
        let is_vector = is_vector(self.definitions, shape, name);
        let length = shape.rules.iter().fold(if is_vector { DIMENSION } else { 1 }, |length, rule| match rule {
            Rule::MinItems(least) => length.max(*least),
            Rule::MaxItems(most) => length.min(*most),
            _ => length,
        });
        let length = length.min(MAX_SIZE);
        if is_vector && self.definitions.shape_admits(shape, &vector(length)) {
            self.spend(&vector(length), 1);
            return vector(length);
        }
        let item = self.value(shape.items.as_deref().unwrap_or(&Schema::default()), name, depth + 1);
        // `value` has already taken the first item out of the budget.
        let more = self.spend(&item, length.saturating_sub(1));
        list_of(&item, length.min(more + 1))
    }
}

/// The room that a value takes in a list.
pub fn bytes(value: &Value) -> usize {
    value.to_string().len() + 1
}

/// A list of items like `item`, which differ where they can.
pub fn list_of(item: &Value, length: usize) -> Value {
    let vary = |index: usize| match item {
        _ if index == 0 => item.clone(),
        Value::Number(first) if first.is_i64() => json!(first.as_i64().unwrap_or(0).saturating_add(index as i64)),
        _ => input::substitute(item, &|name| {
            (name == "name").then(|| format!("{}{index}", input::variable(name)).into())
        }),
    };
    (0..length).map(vary).collect()
}

fn numbers(shape: &Schema, name: &str) -> Vec<Value> {
    let ordinary = match () {
        () if may_be_dimension(name) => DIMENSION as f64,
        () if input::is_named(name, &["offset", "skip"]) => 0.0,
        () if input::is_named(name, &["page"]) => 1.0,
        () if nouns::is_id(name) => SPARE_ID as f64,
        () if shape.main_type() == Some(Type::Number) => 1.5,
        () => 10.0,
    };
    let limit = |rule: &Rule| match rule {
        Rule::Minimum(it) | Rule::Maximum(it) | Rule::Above(it) | Rule::Below(it) | Rule::MultipleOf(it) => it.as_f64(),
        _ => None,
    };
    let limits: Vec<f64> = shape.rules.iter().filter_map(limit).collect();
    let middle = limits.iter().sum::<f64>() / limits.len().max(1) as f64;
    let near = limits.iter().flat_map(|limit| [limit + 1.0, limit - 1.0, *limit]);
    let multiples = limits.iter().flat_map(|unit| limits.iter().map(move |limit| (limit / unit).ceil() * unit));
    let all = [ordinary, middle.floor(), middle].into_iter().chain(near).chain(multiples);
    all.filter(|it| it.is_finite()).map(number).collect()
}

fn texts(shape: &Schema, name: &str) -> Vec<Value> {
    let fresh = input::variable("name");
    let mut texts = Vec::new();
    let mut least = 0;
    for rule in &shape.rules {
        match rule {
            Rule::Format(format) => texts.push(match format.as_str() {
                "uuid" => input::variable("uuid"),
                "date" => date(name).to_string(),
                "date-time" => format!("{}T12:00:00Z", date(name)),
                "email" => format!("{fresh}@example.invalid"),
                _ => format!("{}/", input::variable("base")),
            }),
            Rule::MinLength(length) => least = (*length).min(MAX_SIZE),
            _ => {}
        }
    }
    if input::has_word(name, &["url", "uri", "webhook", "callback"]) {
        texts.push(format!("{}/", input::variable("base")));
    }
    if input::has_word(name, &["email"]) {
        texts.push(format!("{fresh}@example.invalid"));
    }
    if input::has_word(name, &["password"]) {
        texts.push(format!("{fresh}-Pass-9"));
    }
    let mut texts: Vec<Value> = texts.into_iter().map(Value::from).collect();
    texts.extend([fresh.into(), text(least.max(1)), text(least.max(3))]);
    for rule in &shape.rules {
        if let Rule::Pattern(pattern) = rule
            && let Ok(parsed) = regex_syntax::parse(pattern)
        {
            texts.extend([3, least.max(1)].map(|repeats| with_own_address(&matching(&parsed, repeats).into())));
        }
    }
    texts
}

/// Text that a pattern matches, with open repetitions taken `repeats` times.
fn matching(pattern: &Hir, repeats: usize) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(Class::Unicode(class)) => {
            let within = |letter: &char| class.iter().any(|range| (range.start()..=range.end()).contains(letter));
            let letter = ['a', 'A', '1'].into_iter().find(within).or(class.iter().next().map(|range| range.start()));
            letter.map(String::from).unwrap_or_default()
        }
        HirKind::Repetition(repetition) => {
            let once = matching(&repetition.sub, repeats);
            let times = repeats.max(repetition.min as usize).min(repetition.max.map_or(usize::MAX, |max| max as usize));
            once.repeat(times.min(MAX_SIZE / once.len().max(1)))
        }
        HirKind::Capture(group) => matching(&group.sub, repeats),
        HirKind::Concat(parts) => parts.iter().map(|part| matching(part, repeats)).collect(),
        HirKind::Alternation(parts) => parts.first().map(|part| matching(part, repeats)).unwrap_or_default(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_valid() {
        let definitions = Definitions::default();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (low, span) = (random.i64(-50..50), random.i64(0..20));
            let pattern = random.choice([r"^[A-Z]{2}-\d{4}$", "^(ab|c)+x$", r"^\w+\.txt$"]);
            let raw = json!({"type": "object", "properties": {
                "a": {"type": "integer", "minimum": low, "maximum": low + span},
                "b": {"type": "number", "exclusiveMinimum": low, "exclusiveMaximum": low + 1},
                "c": {"type": "string", "minLength": span, "maxLength": span + low.abs()},
                "d": {"type": "array", "minItems": span, "uniqueItems": true, "items": {"type": "string"}},
                "e": {"type": "string", "pattern": pattern},
                "f": {"type": "integer", "minimum": low, "multipleOf": 7},
            }});
            let schema = Schema::read(&raw, "");
            let value = full(&definitions, &schema, "");
            assert!(definitions.admits(&schema, &value), "{value} for {raw}");
        }
    }

    #[test]
    fn nested_lists_stay_small() {
        let list = |items: Value| json!({"type": "array", "minItems": 2000, "items": items});
        for item in [list(json!({"type": "integer"})), json!({"type": "string", "minLength": 9000})] {
            let value = least(&Definitions::default(), &Schema::read(&list(item), ""), "");
            assert!((MAX_BYTES / 2..MAX_BYTES * 2).contains(&bytes(&value)), "{}", bytes(&value));
        }
    }

    #[test]
    fn an_example_never_points_elsewhere() {
        assert_eq!(
            with_own_address(&json!({"hook": "see https://elsewhere.invalid:8/a"})),
            json!({"hook": "see ⟦base⟧/a"})
        );
    }
}
