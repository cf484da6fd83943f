//! minijinja's environment: the names that expressions can call, and the guards that their strict form calls.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use assize_base::sync::lock;
use minijinja::value::Rest;
use minijinja::{Environment, Error, ErrorKind, Expression, State, UndefinedBehavior, Value};
use regex::Regex;

use super::scope::Context;
use super::size::{Size, Unusable};
use super::value::{Ambiguous, describe, dig, is_list, is_object, iterate};
use super::{EvalErrorKind, SyntaxError, filters, number, operators, query};

#[rustfmt::skip]
pub const FILTERS: &[&str] = &[
    "abs", "attr", "base64", "batch", "bool", "capitalize", "capture", "chain", "count", "d", "decode", "default",
    "dictsort", "e", "escape", "first", "float", "format", "fromjson", "groupby", "indent", "int", "items", "join",
    "jsonpath", "last", "length", "lines", "list", "lower", "map", "max", "min", "pprint", "reject", "rejectattr",
    "replace", "reverse", "round", "safe", "secret", "select", "selectattr", "sha256", "slice", "sort", "split",
    "string", "sub", "sum", "title", "tojson", "trim", "unique", "upper", "urlencode", "zip",
    "css", "from_base64", "from_hex", "hex", "hmac_sha256", "md5", "timestamp", "url_query", "urldecode", "xpath",
];
#[rustfmt::skip]
pub const TESTS: &[&str] = &[
    "boolean", "defined", "divisibleby", "endingwith", "eq", "equalto", "even", "false", "float", "ge", "greaterthan",
    "gt", "in", "int", "integer", "iterable", "le", "lessthan", "lower", "lt", "mapping", "matching", "ne", "none", "null",
    "number", "odd", "sameas", "sequence", "startingwith", "string", "true", "undefined", "upper",
];
pub const FUNCTIONS: &[&str] = &["dict", "free_port", "range", "read", "uuid"];
/// The strict form calls these as `_name`, which leaves their own names free for variables.
pub const PREFIXED_FUNCTIONS: &[&str] = &["file", "header_values", "now", "received", "render", "tree"];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    add_guards(&mut env);
    filters::add_filters(&mut env);
    filters::add_tests(&mut env);
    env.add_function("_header_values", super::headers::header_values);
    let free_port = |state: &State<'_, '_>| with_context(state, |scope| scope.host.free_port());
    let read = |state: &State<'_, '_>, path: &str| with_context(state, |scope| scope.read(path));
    for (name, function) in [
        ("uuid", Value::from_function(uuid)),
        ("_now", Value::from_function(super::time::now)),
        ("_file", Value::from_function(super::files::file)),
        ("_render", Value::from_function(super::render::render)),
        ("_tree", Value::from_function(super::files::tree)),
        ("_received", Value::from_function(super::inbox::received)),
        ("free_port", Value::from_function(free_port)),
        ("read", Value::from_function(read)),
    ] {
        super::readings::add_function(&mut env, name, function);
    }
    env
});

/// Compiles the `strict` form. Errors are worded from the `written` one, which is the one that the user knows.
pub fn compile(written: &str, strict: String) -> Result<Expression<'static, 'static>, SyntaxError> {
    ENVIRONMENT.compile_expression_owned(strict).map_err(|strict_error| {
        let error = ENVIRONMENT.compile_expression(written).err().unwrap_or(strict_error);
        let help = match written {
            _ if written.contains("&&") || written.contains("||") => Some("write `and`, `or` and `not`"),
            _ if written.contains("${") => Some("an expression holds no `${...}`: join text with `~`"),
            _ if written.contains(":-") => Some("to leave it to a shell, write `$${`"),
            _ if written.contains("://") => Some("text needs quotes of its own in an expression: \"'like this'\""),
            _ => None,
        };
        let cause = error.detail().unwrap_or("it can't be parsed");
        SyntaxError::new(format!("invalid expression `{}`: {cause}", written.trim()), help.map(str::to_owned))
    })
}

/// Refuses at load time a literal regex or JSONPath that could never work.
pub fn check_argument(callee: &str, literal: &str) -> Result<(), SyntaxError> {
    let text = || ENVIRONMENT.compile_expression(literal).and_then(|literal| literal.eval(())).unwrap_or_default();
    let checked = match callee {
        "capture" | "sub" | "matching" => regex(text().as_str().unwrap_or_default()).map(drop),
        "css" | "xpath" => super::markup::check_query(callee, text().as_str().unwrap_or_default()),
        "jsonpath" => query::parse_jsonpath(text().as_str().unwrap_or_default()).map(drop),
        _ => Ok(()),
    };
    checked.map_err(|message| SyntaxError::new(message, None))
}

/// Compiles a regex, or finds it among those compiled lately.
pub fn regex(pattern: &str) -> Result<Arc<Regex>, String> {
    const MOST_CACHED: usize = 512;
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if let Some(regex) = lock(&CACHE).get(pattern) {
        return Ok(regex.clone());
    }
    let regex = Regex::new(pattern).map(Arc::new).map_err(|error| {
        let text = error.to_string();
        format!("invalid regex `{pattern}`: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let mut cache = lock(&CACHE);
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

pub fn defined(value: Value) -> Result<Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

pub fn limit(state: &State<'_, '_>) -> Size {
    Context::of(state).map_or(Size(usize::MAX), |context| context.limit)
}

pub fn measure(value: &Value, limit: Size) -> Result<usize, Error> {
    limit.measure(value).map_err(|unusable| match unusable {
        Unusable::Undefined => ErrorKind::UndefinedError.into(),
        Unusable::Because(reason) => invalid(reason),
    })
}

/// The keys of an `attribute` argument, such as `user.roles.0`.
pub fn attribute_keys(attribute: &str) -> Vec<Value> {
    attribute.split('.').map(|key| key.parse::<i64>().map_or_else(|_| key.into(), Value::from)).collect()
}

/// The filters and functions that only the strict form of an expression calls.
fn add_guards(env: &mut Environment<'static>) {
    env.add_filter("_at", |root: Value, keys: Vec<Value>| Ambiguous::refuse(dig(root, &keys)).map_err(invalid));
    env.add_function("_index", |container: Value, key: Value| {
        if key.is_none() || is_list(&key) || is_object(&key) {
            return Err(invalid(format!("{} can't be a key or an index", describe(&key))));
        }
        Ambiguous::refuse(dig(defined(container)?, &[key])).map_err(invalid)
    });
    env.add_filter("_defined", defined);
    env.add_filter("_nearest", |value: Value| number::nearest(&value).clone());
    env.add_filter("_matched", |value: Value, is_query: bool| {
        let value = if is_query { query::NoMatch::if_empty(value) } else { value };
        if query::NoMatch::is(&value) { Err(invalid(query::NOTHING_MATCHED)) } else { Ok(value) }
    });
    env.add_filter("_all_defined", |value: Value| {
        let undefined = iterate(&value).and_then(|mut items| items.find(Value::is_undefined));
        defined(undefined.unwrap_or(value))
    });
    env.add_filter("_not_null", |value: Value| match value.is_none() {
        true => Err(invalid("the value is null")),
        false => defined(value),
    });
    env.add_filter("_each_has", |state: &State<'_, '_>, list: Value, attribute: &str| {
        let keys = attribute_keys(attribute);
        let lacking = iterate(&list).and_then(|mut items| items.position(|item| dig(item, &keys).is_undefined()));
        with_context(state, |_| match lacking {
            Some(index) => Err((EvalErrorKind::Missing, format!("the item at index {index} has no `{attribute}`"))),
            None => Ok(list.clone()),
        })
    });
    env.add_function("_number", |value: Value| number::for_arithmetic(&defined(value)?).map_err(invalid));
    env.add_function("_operate", |state: &State<'_, '_>, chain: Rest<Value>| operators::evaluate(&chain, limit(state)));
}

pub fn uuid() -> String {
    let version_4 = fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | (0x4 << 76 | 0x2 << 62);
    let hex = format!("{version_4:032x}");
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

/// Runs `act` on the scope of the expression being evaluated.
pub fn with_context(
    state: &State<'_, '_>,
    act: impl FnOnce(&super::Scope) -> Result<Value, (EvalErrorKind, String)>,
) -> Result<Value, Error> {
    let context = Context::of(state).ok_or_else(|| invalid("no case is running"))?;
    act(&context.scope).map_err(|fault| {
        context.set_fault(fault);
        invalid("failed")
    })
}
