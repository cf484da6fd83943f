//! The values worth sending in one field.

use serde_json::{Value, json};

use crate::contract::sample::{MAX_SIZE, number};
use crate::contract::{Definitions, Rule, Schema, Type, sample};
use crate::input;

const MAX_MEMBERS: usize = 12;
const LONG: usize = 1000;
/// Quotes, escapes, wildcards, and characters of two, three and four bytes.
const AWKWARD: &str = "it's \"é\" 100%_\\ 日本 🙂";

/// Whether a legal value asks for enough memory or work to exhaust a server. An id asks for nothing.
pub fn is_large(value: &Value) -> bool {
    let is_id = sample::OWN_IDS.contains(&value.as_u64().unwrap_or(0));
    !is_id && value.as_f64().is_some_and(|number| number >= 100_000.0) || sample::bytes(value) > 10 * LONG
}

/// One field, with everything that is known of it.
#[derive(Debug)]
pub struct Field<'a> {
    pub definitions: &'a Definitions,
    pub schema: &'a Schema,
    pub rules: Vec<&'a Rule>,
    pub name: String,
    /// A valid value.
    pub usual: &'a Value,
    /// Whether a huge value only costs the server this one request.
    pub is_transient: bool,
}

impl Field<'_> {
    /// Each value with its strategy. Whether one is legal is for the contract to say.
    pub fn values(&self) -> Vec<(&'static str, Value)> {
        let mut values: Vec<(&'static str, Value)> = Vec::new();
        let examples = self.definitions.main_shape(self.schema).examples;
        let groups = [
            ("boundary.limit", self.limits()),
            ("boundary.member", self.members()),
            ("boundary.zero", self.around_zero()),
            ("boundary.empty", self.empties()),
            ("boundary.null", vec![Value::Null]),
            ("boundary.wrong_type", self.wrong_types()),
            ("boundary.dimension", self.dimensions()),
            ("boundary.unusual", self.unusual()),
            ("boundary.example", examples.iter().map(sample::with_own_address).collect()),
        ];
        for (strategy, group) in groups {
            for value in group {
                if !values.iter().any(|(_, known)| *known == value) {
                    values.push((strategy, value));
                }
            }
        }
        values
    }

    /// How likely a value is to show a defect; 0 is ordinary. Parsers check types, so most defects are in the code
    /// behind them: at a stated limit, and at 0 for a number that sizes or divides something.
    pub fn promise(&self, strategy: &str, value: Option<&Value>, is_legal: bool) -> f64 {
        const SIZES: [&str; 16] = [
            "limit",
            "size",
            "count",
            "k",
            "ef",
            "max",
            "min",
            "num",
            "number",
            "factor",
            "offset",
            "page",
            "top",
            "length",
            "dimension",
            "timeout",
        ];
        let is_edge = value.and_then(Value::as_f64).is_some_and(|number| number <= 0.0) || !is_legal;
        let sizes = value.is_some_and(Value::is_number) && input::has_word(&self.name, &SIZES);
        let usual = match strategy {
            "boundary.limit" | "boundary.zero" if is_edge => 2.0,
            "boundary.dimension" => 2.0,
            "boundary.limit" | "boundary.omitted" | "boundary.sentinel" => 1.0,
            "boundary.member" if !is_legal => 1.0,
            "boundary.empty" | "boundary.unusual" | "boundary.wrong_type" => 0.5,
            "boundary.null" | "boundary.example" => -1.0,
            _ => 0.0,
        };
        usual + if sizes { 0.75 } else { 0.0 }
    }

    fn types(&self) -> &[Type] {
        let types = self.rules.iter().find_map(|rule| if let Rule::Type(types) = rule { Some(types) } else { None });
        types.map_or(&[], Vec::as_slice)
    }

    fn takes(&self, kind: Type) -> bool {
        self.types().contains(&kind) || self.types().is_empty() && kind.admits(self.usual)
    }

    fn is_enumerated(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, Rule::Enum(_)))
    }

    fn list(&self, length: usize) -> Option<Value> {
        let item = self.usual.get(0).filter(|item| sample::bytes(item) * length <= sample::MAX_BYTES)?;
        Some(sample::list_of(item, length))
    }

    fn limits(&self) -> Vec<Value> {
        let around = |size: usize| {
            [size.checked_sub(1), Some(size), size.checked_add(1)].into_iter().flatten().filter(|it| *it <= MAX_SIZE)
        };
        let mut values = Vec::new();
        for rule in &self.rules {
            match rule {
                Rule::Minimum(it) | Rule::Maximum(it) | Rule::Above(it) | Rule::Below(it) | Rule::MultipleOf(it) => {
                    let step = if self.takes(Type::Number) { 0.5 } else { 1.0 };
                    values.extend(match it.as_i64() {
                        Some(whole) if step == 1.0 => {
                            [-1, 0, 1].into_iter().filter_map(|by| whole.checked_add(by)).map(Value::from).collect()
                        }
                        _ => Vec::from([-step, 0.0, step].map(|by| number(it.as_f64().unwrap_or(0.0) + by))),
                    });
                }
                Rule::MinLength(size) | Rule::MaxLength(size) => values.extend(around(*size).map(sample::text)),
                Rule::MinItems(size) | Rule::MaxItems(size) => {
                    values.extend(around(*size).filter_map(|it| self.list(it)))
                }
                Rule::UniqueItems => values.extend(self.usual.get(0).map(|item| json!([item, item]))),
                Rule::Pattern(_) | Rule::Format(_) => values.push(json!("not valid!")),
                Rule::Excludes(excluded) => values.extend(excluded.iter().map(sample::with_own_address)),
                Rule::OnlyKeys(_) if self.usual.is_object() => {
                    let mut extended = self.usual.clone();
                    extended["undocumented_key"] = json!(1);
                    values.push(extended);
                }
                _ => {}
            }
        }
        values
    }

    fn members(&self) -> Vec<Value> {
        let mut values = Vec::new();
        for rule in &self.rules {
            if let Rule::Enum(members) = rule {
                values.extend(members.iter().take(MAX_MEMBERS).map(sample::with_own_address));
                let largest = members.iter().filter_map(Value::as_i64).max();
                values.push(largest.map_or(json!("no_such_member"), |largest| json!(largest.saturating_add(1))));
            }
        }
        if self.takes(Type::Boolean) {
            values.extend([json!(true), json!(false)]);
        }
        values
    }

    fn around_zero(&self) -> Vec<Value> {
        match (self.takes(Type::Integer) || self.takes(Type::Number), self.is_transient) {
            (true, true) => vec![json!(0), json!(-1), json!(1), json!(i32::MAX)],
            (true, false) => vec![json!(0), json!(-1), json!(1)],
            (false, _) => Vec::new(),
        }
    }

    fn empties(&self) -> Vec<Value> {
        let empties = [(Type::String, json!("")), (Type::Array, json!([])), (Type::Object, json!({}))];
        // Required fields are left out one at a time.
        let has_required = !self.definitions.main_shape(self.schema).required.is_empty();
        let is_wanted = |kind| self.takes(kind) && !(kind == Type::Object && has_required);
        empties.into_iter().filter(|(kind, _)| is_wanted(*kind)).map(|(_, empty)| empty).collect()
    }

    /// Only values that can't be coerced: many frameworks accept `"5"` for a number by design.
    fn wrong_types(&self) -> Vec<Value> {
        let types = self.types();
        let mut values = Vec::new();
        if !types.is_empty() && !types.contains(&Type::String) {
            values.push(json!("unexpected"));
        } else if !types.is_empty() && !types.contains(&Type::Object) {
            values.push(json!({"unexpected": true}));
        }
        if types.contains(&Type::Integer) && !types.contains(&Type::Number) {
            values.push(json!(self.usual.as_f64().unwrap_or(1.0) + 0.5));
        }
        values
    }

    fn dimensions(&self) -> Vec<Value> {
        let stated = self.rules.iter().find_map(|rule| if let Rule::Dimension(it) = rule { Some(*it) } else { None });
        let is_vector = sample::is_vector(self.definitions, &self.definitions.main_shape(self.schema), &self.name);
        let usual = if is_vector { self.usual.as_array().map(Vec::len) } else { None };
        let Some(dimension) = stated.or(usual) else { return Vec::new() };
        vec![sample::vector(dimension + 1), sample::vector(dimension.saturating_sub(1)), json!(vec![0.0; dimension])]
    }

    fn unusual(&self) -> Vec<Value> {
        let has_form = self.rules.iter().any(|rule| matches!(rule, Rule::Pattern(_) | Rule::Format(_)));
        let mut values = Vec::new();
        if self.takes(Type::String) && !self.is_enumerated() && !has_form {
            let most = self.rules.iter().find_map(|rule| if let Rule::MaxLength(it) = rule { Some(*it) } else { None });
            values.push(AWKWARD.chars().take(most.unwrap_or(LONG)).collect::<String>().into());
            values.extend(most.is_none().then(|| sample::text(LONG)));
        }
        let is_vector = self.rules.iter().any(|rule| matches!(rule, Rule::Dimension(_)));
        if self.takes(Type::Array)
            && !is_vector
            && let Some([item]) = self.usual.as_array().map(Vec::as_slice)
        {
            values.push(json!([item, item]));
        }
        // A field of any type: a filter, say, whose grammar the spec doesn't give.
        if self.types().is_empty() && !self.is_enumerated() && self.rules.iter().all(|rule| **rule == Rule::Required) {
            values.extend([json!(1), json!({}), json!([]), json!({"unexpected": {"deeper": 1}})]);
        }
        values
    }
}
