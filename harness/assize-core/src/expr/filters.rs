//! The filters and tests. Most are minijinja's, behind a guard that refuses what they would misread or blow up.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use assize_base::sync::lock;
use base64::Engine;
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value, filters, functions, tests};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use regex::Regex;

use super::builtins::{attribute_keys, defined, invalid, limit, measure, regex, with_context};
use super::headers::{keep_separate, separate_values};
use super::json::{json_text, parse_json};
use super::likeness::{is_equal, is_one_of, order, read_as_data};
use super::membership::Index;
use super::scope::Context;
use super::size::{PER_VALUE, Size, finite};
use super::value::{
    Ambiguous, bytes_of, children, describe, dig, fields, from_bytes, is_binary, is_list, is_object, items, not_text,
    to_exact_text, to_text, to_text_unless_null,
};
use super::{codecs, markup, number, operators, query, time};

const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Checks and converts a filter's arguments, of which the first is its input.
type Guard = fn(&mut [Value], Size) -> Result<(), Error>;

/// Adds a filter that runs behind `guard`. All results of one evaluation count towards one limit, since `map` repeats
/// a filter for every item.
fn add(env: &mut Environment<'static>, name: &'static str, guard: Guard, filter: Value) {
    env.add_filter(name, move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
        let (mut arguments, limit) = (arguments.into_values(), limit(state));
        defined(arguments.first().cloned().unwrap_or_default())?;
        let mut size = 0;
        for argument in &arguments {
            size += measure(argument, limit)?;
        }
        Context::work(state, size)?;
        guard(&mut arguments, limit)?;
        let result = keep_separate(&arguments[0], filter.call(state, &arguments)?);
        if let Some(context) = Context::of(state).filter(|_| !result.is_undefined()) {
            context.spend(measure(&result, limit)?).map_err(invalid)?;
        }
        Ok(result)
    });
}

macro_rules! add {
    ($env:ident, $guard:expr, $($name:literal => $filter:expr),+ $(,)?) => {
        $(add($env, $name, $guard, Value::from_function($filter));)+
    };
}

pub fn add_filters(env: &mut Environment<'static>) {
    add!(env, readable,
        "base64" => |value: &Value| base64::engine::general_purpose::STANDARD.encode(bytes_of(value)),
        "sha256" => |value: &Value| assize_base::text::sha256(&bytes_of(value)),
        "string" => |value: &Value| to_text_unless_null(value).map_err(invalid),
        "tojson" => |value: &Value| if is_binary(value) { Err(invalid(not_text())) } else { Ok(json_text(value)) },
        "jsonpath" => |value: &Value, text: &str| query::select(value, text).map_err(invalid),
        "bool" => to_bool, "capture" => capture, "decode" => decode, "join" => join, "lines" => lines,
        "pprint" => filters::pprint, "secret" => secret, "sum" => sum, "urlencode" => urlencode,
        "from_base64" => codecs::from_base64, "from_hex" => codecs::from_hex, "hex" => codecs::hex,
        "hmac_sha256" => codecs::hmac_sha256, "md5" => codecs::md5, "urldecode" => codecs::urldecode,
    );
    add!(env, as_text,
        "capitalize" => filters::capitalize, "e" => filters::escape, "escape" => filters::escape,
        "lower" => filters::lower, "safe" => filters::safe, "title" => filters::title, "trim" => filters::trim,
        "upper" => filters::upper, "replace" => replace,
    );
    add!(env, as_string, "fromjson" => fromjson, "sub" => sub);
    add!(env, as_string, "css" => markup::css, "timestamp" => time::timestamp, "url_query" => codecs::url_query,
        "xpath" => markup::xpath);
    add!(env, as_number, "abs" => filters::abs, "round" => filters::round);
    add!(env, to_convert, "float" => filters::float);
    add!(env, to_integer, "int" => filters::int);
    add!(env, to_split, "split" => filters::split);
    add!(env, to_indent, "indent" => filters::indent);
    add!(env, to_format, "format" => filters::format);
    add!(env, to_group, "batch" => filters::batch, "slice" => filters::slice);
    add!(env, to_order_values, "dictsort" => filters::dictsort);
    for name in ["sort", "min", "max", "unique"] {
        let filter = move |state: &State<'_, '_>, list: Value, named: Kwargs| by_keys(state, name, list, &named);
        add(env, name, |_, _| Ok(()), Value::from_function(filter));
    }
    for (name, filter) in [
        ("groupby", Value::from_function(filters::groupby)),
        ("map", Value::from_function(filters::map)),
        ("rejectattr", Value::from_function(filters::rejectattr)),
        ("selectattr", Value::from_function(filters::selectattr)),
    ] {
        env.add_filter(name, move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            refuse_unreadable_attribute(name, &arguments).map_err(invalid)?;
            filter.call(state, &arguments)
        });
    }
    env.add_filter("attr", |value: Value, key: Value| Ambiguous::refuse(dig(value, &[key])).map_err(invalid));
    env.add_filter("list", |state: &State<'_, '_>, value: Value| {
        limit(state).allow(value.len().unwrap_or_default().saturating_mul(PER_VALUE)).map_err(invalid)?;
        filters::list(state, value)
    });
    for name in ["length", "count"] {
        env.add_filter(name, |value: Value| filters::length(number::nearest(&defined(value)?)));
    }
    let range = Value::from_function(functions::range);
    env.add_function("range", move |state: &mut State<'_, '_>, bounds: Rest<Value>| {
        range.call(state, &bounds.iter().map(|bound| number::nearest(bound).clone()).collect::<Vec<_>>())
    });
}

pub fn add_tests(env: &mut Environment<'static>) {
    for (operator, names) in [
        ("==", &["==", "eq", "equalto"][..]),
        ("!=", &["!=", "ne"]),
        ("<", &["<", "lt", "lessthan"]),
        ("<=", &["<=", "le"]),
        (">", &[">", "gt", "greaterthan"]),
        (">=", &[">=", "ge"]),
    ] {
        for name in names {
            env.add_test(*name, move |state: &State<'_, '_>, a: &Value, b: &Value| compare(state, a, operator, b));
        }
    }
    env.add_test("in", is_in);
    let mut add = |name: &'static str, guard: Guard, test: Value| {
        env.add_test(name, move |state: &mut State<'_, '_>, mut arguments: Rest<Value>| -> Result<bool, Error> {
            defined(arguments.first().cloned().unwrap_or_default())?;
            guard(&mut arguments, limit(state))?;
            Context::work(state, arguments.iter().filter_map(Value::as_bytes).map(<[u8]>::len).sum())?;
            Ok(test.call(state, &arguments)?.is_true())
        });
    };
    let matching = |text: &str, pattern: &str| {
        regex(pattern).map(|regex| separate_values(text).iter().any(|text| regex.is_match(text))).map_err(invalid)
    };
    add("matching", to_search, Value::from_function(matching));
    add("startingwith", to_search, Value::from_function(tests::is_startingwith));
    add("endingwith", to_search, Value::from_function(tests::is_endingwith));
    add("odd", as_number, Value::from_function(tests::is_odd));
    add("even", as_number, Value::from_function(tests::is_even));
    add("divisibleby", as_number, Value::from_function(tests::is_divisibleby));
    env.add_test("null", |value: &Value| value.is_none());
    env.add_test("number", number::is_number);
    env.add_test("float", |value: &Value| tests::is_float(number::nearest(value)));
    for name in ["int", "integer"] {
        env.add_test(name, |value: &Value| number::nearest(value).is_integer());
    }
}

fn compare(state: &State<'_, '_>, a: &Value, operator: &str, b: &Value) -> Result<bool, Error> {
    let limit = limit(state);
    Context::work(state, measure(a, limit)? + measure(b, limit)?)?;
    operators::compare(a, operator, b, limit)
}

fn is_in(state: &State<'_, '_>, sought: &Value, list: &Value) -> Result<bool, Error> {
    let is_long = is_list(list) && list.len().is_none_or(|length| length > Index::FEW);
    let Some(context) = Context::of(state).filter(|_| is_long) else { return compare(state, sought, "among", list) };
    let mut searched = lock(&context.searched);
    let index = match &*searched {
        Some((latest, index)) if tests::is_sameas(latest, list) => index.clone(),
        _ => {
            measure(list, context.limit)?;
            searched.insert((list.clone(), Arc::new(Index::of(list)))).1.clone()
        }
    };
    let (size, mut compared) = (measure(sought, context.limit)?, 0);
    let answer = is_one_of(sought, index.candidates(sought).inspect(|_| compared += 1));
    Context::work(state, size.saturating_mul(compared))?;
    answer.map_err(invalid)
}

fn readable(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    arguments.iter().try_for_each(Ambiguous::refuse_anywhere).map_err(invalid)
}

/// minijinja would take an attribute in JSON that can't be read for one that is missing.
fn refuse_unreadable_attribute(filter: &str, arguments: &[Value]) -> Result<(), String> {
    let attribute = match arguments.get(1) {
        Some(named) if named.is_kwargs() => dig(named.clone(), &["attribute".into()]),
        Some(attribute) if filter != "map" => attribute.clone(),
        _ => return Ok(()),
    };
    let keys = attribute_keys(attribute.as_str().unwrap_or_default());
    for mut part in children(&arguments[0]) {
        for key in &keys {
            part = Ambiguous::refuse(dig(part, std::slice::from_ref(key)))?;
        }
    }
    Ok(())
}

/// Turns every argument into text. Null isn't text: `name | lower` would give "none".
fn as_text(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    if arguments[0].is_none() {
        return to_text_unless_null(&arguments[0]).map(drop).map_err(invalid);
    }
    for argument in arguments {
        if !argument.is_kwargs() && !argument.is_none() && argument.as_str().is_none() {
            *argument = to_exact_text(argument).map_err(invalid)?.into();
        }
    }
    Ok(())
}

/// Like [`as_text`], but doesn't take a list or an object for its JSON.
fn as_string(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    match arguments.iter().find(|argument| argument.is_none() || is_list(argument) || is_object(argument)) {
        Some(odd) => Err(invalid(format!("{} is not text", describe(odd)))),
        None => as_text(arguments, limit),
    }
}

fn to_search(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    as_string(arguments, limit)?;
    match arguments.get(1).and_then(Value::as_str) {
        Some("") => Err(invalid("the text to look for is empty, so this would prove nothing")),
        _ => Ok(()),
    }
}

fn as_number(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    if !number::is_number(&arguments[0]) {
        return Err(invalid(format!("{} is not a number", describe(&arguments[0]))));
    }
    for argument in arguments {
        *argument = number::for_arithmetic(argument).map_err(invalid)?;
    }
    Ok(())
}

/// minijinja would convert null to 0, and the text `nan` to 0 or NaN.
fn to_convert(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    if arguments[0].is_none() {
        return Err(invalid("the value is null"));
    }
    if let Some(Ok(float)) = arguments[0].as_str().map(str::parse::<f64>) {
        finite(&float.into()).map_err(invalid)?;
    }
    arguments[0] = number::nearest(&arguments[0]).clone();
    Ok(())
}

/// minijinja would cut a larger number down to the largest integer.
fn to_integer(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    to_convert(arguments, limit)?;
    let float = arguments[0].as_str().map_or_else(|| number::as_f64(&arguments[0]), |text| text.parse().ok());
    if arguments[0].as_str().is_some() && float.is_some_and(|float| float.fract() != 0.0) {
        return Err(invalid("`int` would drop the text's fraction; write `| float`, or `| float | int` to drop it"));
    }
    match float.is_some_and(|float| float.abs() >= i128::MAX as f64) && !arguments[0].is_integer() {
        true => Err(invalid("the number is too large for `int`; `| fromjson` keeps all its digits")),
        false => Ok(()),
    }
}

fn to_split(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    as_text(&mut arguments[..1], limit)?;
    let text = arguments[0].as_str().unwrap_or_default();
    let pieces = match arguments.get(1).and_then(Value::as_str) {
        Some(separator) => text.matches(separator).count(),
        None => text.split_whitespace().count(),
    };
    limit.allow(pieces.saturating_mul(PER_VALUE)).map_err(invalid)
}

const LARGEST_COUNT: usize = 1_000_000;

/// A width or a count among the arguments.
fn count(arguments: &mut [Value], name: &str) -> Result<usize, Error> {
    let Some(first) = arguments.get_mut(1) else { return Ok(0) };
    *first = number::nearest(first).clone();
    let given = if first.is_kwargs() { dig(first.clone(), &[name.into()]) } else { first.clone() };
    match number::as_f64(&given).unwrap_or_default() as usize {
        count @ ..LARGEST_COUNT => Ok(count),
        _ => Err(invalid(format!("a size must be below {LARGEST_COUNT}"))),
    }
}

fn to_indent(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    const DEFAULT_WIDTH: usize = 4;
    as_text(&mut arguments[..1], limit)?;
    let width = count(arguments, "width")?.max(DEFAULT_WIDTH);
    let lines = arguments[0].as_str().unwrap_or_default().matches(['\n', '\r']).count() + 1;
    limit.allow(lines.saturating_mul(width)).map_err(invalid)
}

fn to_group(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    count(arguments, "count").map(drop)
}

fn to_format(arguments: &mut [Value], limit: Size) -> Result<(), Error> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"%(\([^)]*\))?[-+# 0]*([0-9]*)\.?([0-9]*)(.)").unwrap());
    readable(arguments, limit)?;
    let (format, values) = arguments.split_at_mut(1);
    let all_values = measure(&values.to_vec().into(), limit)?;
    let (mut size, mut values) = (0_usize, values.iter_mut());
    for field in FIELD.captures_iter(format[0].as_str().unwrap_or_default()).filter(|field| &field[4] != "%") {
        for digits in [&field[2], &field[3]].into_iter().filter(|digits| !digits.is_empty()) {
            size += count(&mut [().into(), digits.parse::<f64>().ok().into()], "")?;
        }
        // A named field can repeat a value any number of times.
        size += if field.get(1).is_some() { all_values } else { 0 };
        limit.allow(size).map_err(invalid)?;
        if let Some(value) = values.next().filter(|value| number::Numeral::of(value).is_some()) {
            *value = if &field[4] == "s" {
                to_text(value).into()
            } else {
                number::for_arithmetic(value).map_err(invalid)?
            };
        }
    }
    Ok(())
}

fn to_order_values(arguments: &mut [Value], _: Size) -> Result<(), Error> {
    let is_by_value =
        arguments.get(1).is_some_and(|named| dig(named.clone(), &["by".into()]).as_str() == Some("value"));
    if is_by_value { refuse_mixed("dictsort", &children(&arguments[0]).collect::<Vec<_>>()) } else { Ok(()) }
}

/// minijinja orders values of different types by type, so that a null is below every number and text above.
fn refuse_mixed(filter: &str, values: &[Value]) -> Result<(), Error> {
    let has_numbers = values.iter().any(number::is_number);
    let is_strict = has_numbers || matches!(filter, "min" | "max");
    match values.iter().position(|value| describe(value) != describe(&values[0])).filter(|_| is_strict) {
        Some(at) => Err(invalid(format!(
            "`{filter}` found {} at index 0 and {} at index {at}; convert them, or drop some with `select` or `reject`",
            describe(&values[0]),
            describe(&values[at])
        ))),
        None => Ok(()),
    }
}

/// Runs minijinja's `sort`, `min`, `max` or `unique` on the items' keys, with numerals as their numbers.
fn by_keys(state: &State<'_, '_>, name: &str, list: Value, named: &Kwargs) -> Result<Value, Error> {
    limit(state).allow(list.len().unwrap_or_default().saturating_mul(PER_VALUE)).map_err(invalid)?;
    let items: Vec<Value> = list.try_iter()?.collect();
    let paths: Vec<Vec<Value>> = match named.get::<Option<&str>>("attribute")? {
        Some(attributes) => attributes.split(',').map(|attribute| attribute_keys(attribute.trim())).collect(),
        None => vec![Vec::new()],
    };
    let mut columns = Vec::new();
    for path in &paths {
        let key = |item: &Value| number::for_arithmetic(&defined(dig(item.clone(), path))?).map_err(invalid);
        let keys = items.iter().map(key).collect::<Result<Vec<_>, _>>()?;
        keys.iter().try_for_each(Ambiguous::refuse_anywhere).map_err(invalid)?;
        if name == "unique" { refuse_lookalikes(&keys) } else { refuse_mixed(name, &keys) }?;
        columns.push(keys);
    }
    // Each row is an item followed by its keys.
    let row =
        |(at, item)| [item].into_iter().chain(columns.iter().map(|keys| Value::clone(&keys[at]))).collect::<Vec<_>>();
    let rows: Value = items.into_iter().enumerate().map(row).collect::<Vec<_>>().into();
    let attribute = (1..=paths.len()).map(|column| column.to_string()).collect::<Vec<_>>().join(",");
    let others = named.args().filter(|key| *key != "attribute").map(|key| Ok((key, named.get(key)?)));
    let named: Kwargs = others.chain([Ok(("attribute", attribute.into()))]).collect::<Result<_, Error>>()?;
    let column = |row: &Value, at: usize| dig(row.clone(), &[at.into()]);
    let rows = match name {
        "sort" => {
            let rows = filters::sort(state, rows, named)?;
            if Context::of(state).is_some_and(|context| context.scope.checks_order) {
                for (a, b) in children(&rows).zip(children(&rows).skip(1)) {
                    let keys = children(&a).zip(children(&b)).skip(1).find(|(a, b)| a != b);
                    if let Some((a, b)) = keys.filter(|(a, b)| a.as_str().is_some() && b.as_str().is_some()) {
                        order(&a, &b).map_err(invalid)?;
                    }
                }
            }
            rows
        }
        "unique" => filters::unique(state, rows, named)?,
        _ => {
            let row = if name == "min" { filters::min(state, rows, named) } else { filters::max(state, rows, named) }?;
            // As text, "9" is above "10".
            for key in columns[0].iter().filter(|key| key.as_str().is_some()) {
                order(key, &column(&row, 1)).map_err(invalid)?;
            }
            return Ok(column(&row, 0));
        }
    };
    Ok(children(&rows).map(|row| column(&row, 0)).collect::<Vec<_>>().into())
}

/// Whether `1`, `"1"` and `true` are one value or three depends on the reading.
fn refuse_lookalikes(keys: &[Value]) -> Result<(), Error> {
    let numbers: HashSet<u64> = keys.iter().filter(|key| key.is_number()).map(super::scalar_hash).collect();
    for key in keys.iter().filter(|key| !key.is_number()) {
        let as_number = match describe(key) {
            "a boolean" => Some(u8::from(key.is_true()).into()),
            _ => key.as_str().filter(|_| !numbers.is_empty()).and_then(read_as_data),
        };
        if let Some(number) = as_number.filter(|number| numbers.contains(&super::scalar_hash(number))) {
            is_equal(key, &number).map_err(invalid)?;
        }
    }
    Ok(())
}

/// A list of booleans alone is counted.
fn sum(
    state: &State<'_, '_>,
    list: Value,
    attribute: Option<&str>,
    start: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let path = attribute.or(named.get("attribute")?).map(attribute_keys).unwrap_or_default();
    let term = |item| number::for_arithmetic(&defined(dig(item, &path))?).map_err(invalid);
    let terms = list.try_iter()?.map(term).collect::<Result<Vec<_>, _>>()?;
    refuse_mixed("sum", &terms)?;
    let start = start.or(named.get("start")?).map(|start| number::nearest(&start).clone());
    named.assert_all_used()?;
    filters::sum(state, terms.into(), None, start, Kwargs::from_iter(Vec::<(&str, Value)>::new()))
}

fn to_bool(value: &Value) -> Result<bool, Error> {
    let word = value.as_str().unwrap_or_default().trim();
    if ["false", "0", "no", "off", "null"].iter().any(|no| word.eq_ignore_ascii_case(no)) {
        return Err(invalid(format!(
            "the text `{word}` would be true, like all text that isn't empty; compare it with `==`"
        )));
    }
    Ok(value.is_true())
}

fn join(state: &State<'_, '_>, list: &Value, separator: Option<&str>) -> Result<String, Error> {
    let items = items(list).ok_or_else(|| invalid("`join` takes a list"))?;
    let separator = separator.unwrap_or_default();
    limit(state).allow(items.len().saturating_mul(separator.len())).map_err(invalid)?;
    Ok(items.iter().map(to_exact_text).collect::<Result<Vec<_>, _>>().map_err(invalid)?.join(separator))
}

/// A line that isn't UTF-8 stays bytes, so that the others can be checked.
fn lines(state: &State<'_, '_>, text: &Value) -> Result<Vec<Value>, Error> {
    let bytes = text.as_bytes().ok_or_else(|| invalid(format!("{} is not text", describe(text))))?;
    let lines = || bytes.split_inclusive(|byte| *byte == b'\n');
    limit(state).allow(lines().count().saturating_mul(PER_VALUE)).map_err(invalid)?;
    Ok(lines()
        .map(|line| from_bytes(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)))
        .collect())
}

fn replace(
    state: &State<'_, '_>,
    text: &str,
    from: &str,
    to: &str,
    rest: Rest<ValueOrKwargs>,
) -> Result<String, Error> {
    let most = match rest.first() {
        None => -1,
        Some(count) => {
            let count =
                if count.is_kwargs() { dig(Value::clone(count), &["count".into()]) } else { Value::clone(count) };
            to_text(&count)
                .parse::<i64>()
                .map_err(|_| invalid("the third argument of `replace` is `count`, an integer"))?
        }
    };
    let count = text.matches(from).take(usize::try_from(most).unwrap_or(usize::MAX)).count();
    limit(state).allow(count.saturating_mul(to.len())).map_err(invalid)?;
    Ok(text.replacen(from, to, count))
}

fn sub(state: &State<'_, '_>, text: &str, pattern: &str, with: &str) -> Result<String, Error> {
    let (regex, limit, references) = (regex(pattern).map_err(invalid)?, limit(state), with.matches('$').count());
    let (mut result, mut done) = (String::new(), 0);
    for groups in regex.captures_iter(text) {
        let found = groups.get_match();
        limit.allow(result.len() + with.len() + references.saturating_mul(found.len())).map_err(invalid)?;
        result.push_str(&text[done..found.start()]);
        groups.expand(with, &mut result);
        done = found.end();
    }
    Ok(result + &text[done..])
}

/// In bytes that aren't UTF-8, only a match that is text counts, and having none proves nothing.
fn capture(state: &State<'_, '_>, text: Value, pattern: &str) -> Result<Value, Error> {
    let mut input = [if is_binary(&text) { to_text(&text).into() } else { text.clone() }];
    as_string(&mut input, limit(state))?;
    let regex = regex(pattern).map_err(invalid)?;
    let found =
        separate_values(input[0].as_str().unwrap_or_default()).into_iter().find_map(|text| regex.captures(text));
    if is_binary(&text) && found.as_ref().is_none_or(|groups| groups[0].contains(char::REPLACEMENT_CHARACTER)) {
        return Err(invalid(not_text()));
    }
    let group = found.and_then(|groups| groups.get(usize::from(groups.len() > 1)));
    Ok(group.map_or(Value::UNDEFINED, |group| group.as_str().into()))
}

fn decode(bytes: &Value, label: &str) -> Result<String, Error> {
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes());
    let encoding = encoding.ok_or_else(|| invalid(format!("unknown encoding `{label}`")))?;
    match encoding.decode(bytes.as_bytes().ok_or_else(|| invalid(format!("{} is not text", describe(bytes))))?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, used, true) => Err(invalid(format!("the value isn't valid {}", used.name()))),
    }
}

fn fromjson(text: &str) -> Result<Value, Error> {
    let value = parse_json(text).map_err(|error| invalid(format!("the text isn't JSON: {error}")))?;
    Ambiguous::refuse(value).map_err(invalid)
}

fn secret(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    fn learn(value: &Value, secrets: &crate::secrets::Secrets) {
        if value.as_str().is_some() || number::is_number(value) {
            secrets.learn(&to_text(value));
        }
        children(value).for_each(|child| learn(&child, secrets));
    }
    with_context(state, |scope| {
        learn(&value, &scope.host.secrets);
        Ok(value.clone())
    })
}

fn urlencode(value: &Value) -> String {
    let encode = |value: &Value| percent_encode(&bytes_of(value), URL_RESERVED).to_string();
    match fields(value) {
        Some(fields) => fields.map(|(k, v)| format!("{}={}", encode(&k), encode(&v))).collect::<Vec<_>>().join("&"),
        None => encode(value),
    }
}
