//! Tables of keys. One table gives the loader a map's keys, types and defaults, and gives editors its JSON Schema.

use serde_json::{Map, Value as Json, json};

use super::reader::Reader;
use crate::expr::{Expr, Template, Tree};
use crate::model::{Name, Payload, Step, Wait};
use crate::source::Place;
use crate::yaml::Node;

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub help: &'static str,
    pub schema: fn() -> Json,
    pub is_required: bool,
}

impl Key {
    pub const fn new(name: &'static str, help: &'static str, schema: fn() -> Json) -> Self {
        Self { name, help, schema, is_required: false }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        self.name
    }
}

/// The type of a key's value.
pub trait Readable: Sized {
    const IS_REQUIRED: bool = true;

    /// Returns `None` after reporting a mistake.
    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self>;

    fn schema() -> Json;

    /// The value of a key that is left out and has no default.
    fn absent() -> Option<Self> {
        None
    }
}

/// A struct that [`keys!`] has declared.
pub trait Keys: Sized {
    /// Names the map in messages.
    const WHAT: &str;
    const KEYS: &[Key];

    /// Reads its own keys, and ignores any others in the map.
    fn read_keys(reader: &mut Reader<'_, '_, '_>, map: &Node<'_>) -> Option<Self>;
}

/// Declares a struct whose fields are the keys of a map.
///
/// A field is written `name as "key": Type [schema] = default`, and only its name and [`Readable`] type are needed. Its
/// doc comment is the help that editors show. A key is required unless it has a default or is an `Option`.
macro_rules! keys {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident in $what:literal {$(
            $(#[doc = $help:literal])+
            $field:ident $(as $key:literal)?: $type:ty $([$schema:expr])? $(= $default:expr)?,
        )+}
    ) => {
        $(#[$attribute])*
        #[derive(Debug)]
        $visibility struct $name {$(
            $(#[doc = $help])+
            pub $field: $type,
        )+}

        impl $crate::load::keys::Keys for $name {
            const WHAT: &str = $what;
            const KEYS: &[$crate::load::keys::Key] = &[$($crate::load::keys::Key {
                name: keys!(@first $($key,)? stringify!($field)),
                help: concat!($($help),+),
                schema: || keys!(@first $($schema,)? <$type as $crate::load::keys::Readable>::schema()),
                is_required: keys!(@required $type $(, $default)?),
            }),+];

            fn read_keys(reader: &mut $crate::load::Reader<'_, '_, '_>, map: &$crate::yaml::Node<'_>) -> Option<Self> {
                // Every key is read before a failure counts, so that all mistakes are reported at once.
                $(let $field = reader.key::<$type>(map, keys!(@first $($key,)? stringify!($field)), $what, || {
                    keys!(@first $(Some($default),)? $crate::load::keys::Readable::absent())
                });)+
                Some(Self { $($field: $field?),+ })
            }
        }
    };
    (@first $first:expr $(, $rest:expr)?) => { $first };
    (@required $type:ty) => { <$type as $crate::load::keys::Readable>::IS_REQUIRED };
    (@required $type:ty, $default:expr) => { false };
}
pub(crate) use keys;

impl Reader<'_, '_, '_> {
    pub fn read<T: Readable>(&mut self, node: &Node<'_>) -> Option<T> {
        T::read(self, node)
    }

    /// The value of `key` in `map`. A key that has a default gets it after a mistake too, so that linting can go on.
    ///
    /// `default` is a function pointer, so that this is compiled once for each type and not for each key.
    pub fn key<T: Readable>(&mut self, map: &Node<'_>, key: &str, what: &str, default: fn() -> Option<T>) -> Option<T> {
        match map.get(key) {
            Some(node) => self.read(node).or_else(default),
            None => {
                let value = default();
                if value.is_none() {
                    self.required(map, key, what);
                }
                value
            }
        }
    }
}

impl<T: Keys> Readable for T {
    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        reader.keys(node, T::WHAT, &[T::KEYS])?;
        T::read_keys(reader, node)
    }

    fn schema() -> Json {
        object(&[T::KEYS])
    }
}

impl<T: Readable> Readable for Option<T> {
    const IS_REQUIRED: bool = false;

    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        reader.read(node).map(Some)
    }

    fn schema() -> Json {
        T::schema()
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// Implements [`Readable`] by a function of the reader and the node, and a schema.
macro_rules! readable {
    ($($type:ty: $read:expr, $schema:expr;)+) => {$(
        impl $crate::load::keys::Readable for $type {
            fn read(reader: &mut $crate::load::Reader<'_, '_, '_>, node: &$crate::yaml::Node<'_>) -> Option<Self> {
                $read(reader, node)
            }

            fn schema() -> serde_json::Value {
                $schema
            }
        }
    )+};
}
pub(crate) use readable;

readable! {
    Template: Reader::template, text();
    Expr: Reader::expr, text();
    String: Reader::text, text();
    Name: Reader::identifier, text();
    bool: Reader::switch, json!({"type": "boolean"});
    Tree: Reader::tree, json!({});
    Wait: Reader::wait, to("duration");
    Payload: Reader::payload, to("payload");
    Step: Reader::step, to("step");
    Vec<Step>: Reader::steps, to("steps");
    Vec<(Name, Tree)>: Reader::bindings, map_of(json!({}));
}

/// A whole number of at least `LEAST`.
#[derive(Clone, Copy, Debug)]
pub struct Count<const LEAST: u32>(pub u32);

impl<const LEAST: u32> Readable for Count<LEAST> {
    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        reader.whole_number(node, LEAST).map(Self)
    }

    fn schema() -> Json {
        json!({"type": "integer", "minimum": LEAST})
    }
}

/// A value together with its YAML, for the journal.
#[derive(Debug)]
pub struct Written<T> {
    pub value: T,
    pub yaml: String,
    pub place: Place,
}

impl<T: Readable> Readable for Written<T> {
    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        Some(Self { value: reader.read(node)?, yaml: node.to_string(), place: reader.place(node) })
    }

    fn schema() -> Json {
        T::schema()
    }
}

/// A value whose expressions see names of their own, such as `event`. Its step lists and lints them itself.
#[derive(Debug)]
pub struct Scoped<T>(pub T);

impl<T: Readable> Readable for Scoped<T> {
    fn read(reader: &mut Reader<'_, '_, '_>, node: &Node<'_>) -> Option<Self> {
        reader.noting_uses(|reader| reader.read(node)).0.map(Self)
    }

    fn schema() -> Json {
        T::schema()
    }
}

/// The schema of a map with none but these keys.
pub fn object(tables: &[&[Key]]) -> Json {
    let keys = tables.concat();
    let mut properties = Map::from_iter([("<<".to_owned(), json!({"description": "Merges an anchored map."}))]);
    for key in &keys {
        let mut schema = (key.schema)();
        // In draft 7, nothing beside a `$ref` counts.
        if schema.get("$ref").is_some() {
            schema = json!({"allOf": [schema]});
        }
        schema["description"] = key.help.trim().into();
        properties.insert(key.name.to_owned(), schema);
    }
    let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// A reference to one of the schema's definitions.
pub fn to(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

pub fn text() -> Json {
    to("text")
}

pub fn share() -> Json {
    json!({"type": "number", "minimum": 0, "maximum": 1})
}

pub fn map_of(values: Json) -> Json {
    json!({"type": ["object", "null"], "additionalProperties": values})
}

pub fn one_or_list(item: Json) -> Json {
    json!({"anyOf": [item, {"type": "array", "items": item}]})
}

pub fn either(a: Json, b: Json) -> Json {
    json!({"anyOf": [a, b]})
}
